import signal
import subprocess
import time

import cv2
import pytest

from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.share import STUDENT
from mr_slam_descriptors.simulation.world import World

from programs import MR_SLAM, mr_slam

pytest.importorskip("torch", reason="needs the extra `train`")


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    cv2.imwrite("photos/wall.png", World.generate(0).paintings[:300, :300])
    return "photos"


def descriptor(line, status=0):
    done = mr_slam("descriptor", *line.split(), status=status)
    return done.stderr if status else done.stdout


def test_two_stages_make_a_model_that_robots_load(photos, tmp_path):
    descriptor(f"train {photos} --out teacher.pt --steps 2")
    descriptor(f"distill teacher.pt {photos} --out student.pt --steps 2")
    descriptor("export student.pt --out mine.onnx")
    assert Student(tmp_path / "mine.onnx").fingerprint != Student(STUDENT).fingerprint
    assert "photos: FPR95" in descriptor(f"evaluate mine.onnx {photos}")
    assert "--overwrite" in descriptor(f"train {photos} --out teacher.pt", 1)
    assert "folder that exists" in descriptor(f"train {photos} --out absent/teacher.pt", 1)
    assert "expected a teacher" in descriptor(f"distill student.pt {photos} --out other.pt", 1)
    assert "both read and written" in descriptor(
        "export student.pt --out student.pt --overwrite", 1
    )


def test_ctrl_c_saves_a_checkpoint_that_the_same_command_goes_on_from(photos):
    def interrupted_at():
        line = f"descriptor train {photos} --network student --out s.pt --steps 99999 --resume"
        with subprocess.Popen([*MR_SLAM, *line.split()], stdout=subprocess.PIPE, text=True) as run:
            announcement = next(line for line in run.stdout if line.startswith("Training"))
            time.sleep(0.5)
            run.send_signal(signal.SIGINT)
            printed = run.stdout.read()
        assert run.returncode == 130
        return int(announcement.split()[-1]), int(printed.split()[1])

    (start, stop), (restart, _) = interrupted_at(), interrupted_at()
    assert 0 == start < stop == restart


def test_a_checkpoint_is_overwritten_only_by_a_finished_one(photos, tmp_path):
    (out := tmp_path / "s.pt").write_text("earlier")
    line = f"train {photos} --network student --out s.pt --steps 20"
    command = [*MR_SLAM, "descriptor", *line.split(), "--overwrite"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        next(line for line in run.stdout if line.startswith("Training"))
        run.send_signal(signal.SIGINT)
        assert run.wait() == 130
    assert out.read_bytes() == b"earlier"
    assert "from step 0" not in descriptor(f"{line} --resume")
    assert [path.name for path in tmp_path.glob("s.pt*")] == ["s.pt"]
    assert out.read_bytes() != b"earlier"
