"""A run that fails costs nothing that the output folder held, and does not block the next."""

import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from programs import FORMAT_1_MAP, MR_SLAM, mr_slam, summary


@pytest.fixture(scope="module")
def finished(fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    mr_slam("run", fleet / "bob", "--out", folder)
    return folder


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_run_without_keyframes_replaces_nothing(finished, brief, tmp_path):
    out, table = shutil.copytree(finished, tmp_path / "out"), brief / "mav0/cam0/data.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:2]))
    done = mr_slam("run", f"bob={brief}", "--mono", "--out", out, "--overwrite", status=1)
    assert "no robot made a keyframe" in done.stderr
    assert files(out) == files(finished)


@pytest.mark.parametrize(("number", "carry_on"), [(signal.SIGKILL, True), (signal.SIGINT, False)])
def test_a_run_that_is_stopped_replaces_nothing(finished, fleet, tmp_path, number, carry_on):
    out = shutil.copytree(finished, tmp_path / "out")
    command = ["run", f"bob={fleet / 'ada'}", fleet / "ada", "--out", out, "--overwrite"]
    with subprocess.Popen([*MR_SLAM, *command, *["--map", out / "map.db"] * carry_on]) as run:
        while run.poll() is None and not any(p.stat().st_size for p in out.rglob("ada.odom*")):
            time.sleep(0.005)
        run.send_signal(number)
    assert run.returncode != 0
    assert files(out) == files(finished)
    assert (out / "unfinished.1" / "map.db").exists()


def test_neither_a_refused_map_nor_a_blank_one_blocks_the_next_run(tmp_path):
    damaged, out = shutil.copy(FORMAT_1_MAP, tmp_path / "damaged.db"), tmp_path / "out"
    with closing(sqlite3.connect(damaged)) as db, db:
        db.execute("PRAGMA user_version = 99")
    assert (
        f"{damaged}: the map is" in mr_slam("run", "--map", damaged, "--out", out, status=1).stderr
    )
    assert files(out) == {}
    (out / "map.db").touch()
    mr_slam("run", "--map", FORMAT_1_MAP, "--out", out)
    assert summary(out)["maps"] == [["ada", "bob"]]
