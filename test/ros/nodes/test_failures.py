"""The real nodes, while links, processes and the disk fail."""

import resource
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker

from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.faults import Faults
from mr_slam_descriptors.robot.uplink.outbox import Outbox
from mr_slam_descriptors.ros.launch.euroc import euroc_processes
from mr_slam_descriptors.ros.launch.machines import robot_processes, server_processes
from mr_slam_descriptors.ros.topics.transport import bytes_message
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.server.store.store import Store

from links import BadLink
from programs import CLIPS, FORMAT_1_MAP, mr_slam, score, summary, trajectory_files
from scenes import flight_keyframes, landmarks, send, uplink


class Sender:
    """A robot's outbox on its real topics, which sends simulated keyframes as fast as it may."""

    def __init__(self, observer, keyframes):
        self.outbox, self.acknowledged = Outbox(Faults(), 100_000), 0
        for keyframe in keyframes:
            self.outbox.put(uplink(keyframe))
        self._uplink = observer.node.create_publisher(UInt8MultiArray, "/ada/keyframes", 100)
        self._replies = observer.collect(UInt8MultiArray, "/ada/corrections")

    def step(self):
        while self._replies:
            self.outbox.acknowledge(reply := decode(self._replies.pop(0).data.tobytes()))
            self.acknowledged = max(self.acknowledged, reply.received)
        if data := self.outbox.tick(5 * time.monotonic_ns()):
            self._uplink.publish(bytes_message(data))
        return self.acknowledged


def saved_stamps(folder):
    with Store(folder / "map.db") as store:
        return [decode(data).keyframe.stamp_ns for _, data in store.messages()]


@pytest.mark.parametrize("kills", [3, pytest.param(10, marks=pytest.mark.acceptance)])
def test_no_acknowledged_keyframe_is_missing_after_kill_9(tmp_path, processes, observer, kills):
    keyframes = flight_keyframes(landmarks(0), 1, count=60 * kills)[0]
    sender, rng = Sender(observer, keyframes), np.random.default_rng(kills)
    stamps_ns = [keyframe.stamp_ns for keyframe in keyframes]
    for _ in range(kills):
        processes.start(server_processes({"output": str(tmp_path)}))
        enough = sender.acknowledged + rng.integers(1, 20)
        processes.until(lambda enough=enough: sender.step() >= enough, pause_s=0.005)
        at_s = time.monotonic() + rng.uniform(0, 0.2)
        processes.until(lambda at_s=at_s: sender.step() and time.monotonic() > at_s, pause_s=0.001)
        processes.kill("server")
        time.sleep(0.2)  # for the answers that were under way
        saved = saved_stamps(tmp_path)
        assert len(keyframes) > len(saved) >= sender.step()
        assert saved == stamps_ns[: len(saved)]
    processes.start(server_processes({"output": str(tmp_path)}))
    processes.until(lambda: sender.step() == len(keyframes), pause_s=0.005)
    processes.interrupt()
    processes.finish()
    robot = summary(tmp_path)["robots"]["ada"]
    assert (robot["keyframes"], robot["sessions"], robot["lost_messages"]) == (60 * kills, 1, 0)


def test_a_disk_that_takes_no_more_ends_the_server_clearly(tmp_path, processes, observer):
    sender = Sender(observer, flight_keyframes(landmarks(0), 1, count=120)[0])
    processes.start(server_processes({"output": str(tmp_path)}))
    processes.until(sender.step)
    server = processes.running["server"]
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    processes.until(lambda: sender.step() and server.poll() == 1, pause_s=0.005)
    assert "map.db: cannot save the map" in processes.log("server")
    assert "Traceback" not in processes.log("server")
    assert 120 > len(saved_stamps(tmp_path)) >= sender.step() > 10


def test_respawns_that_overwrite_lose_no_map(tmp_path, processes, observer):
    shutil.copy(FORMAT_1_MAP, tmp_path / "map.db")
    server = server_processes({"output": str(tmp_path), "overwrite": "true"})
    sender = Sender(observer, flight_keyframes(landmarks(0), 1, count=5)[0])
    processes.start(server)
    processes.until(lambda: sender.step() == 5, pause_s=0.005)
    processes.kill("server")
    processes.start(server)
    processes.until_logged("server", "listening")
    assert (tmp_path / "replaced.1" / "map.db").read_bytes() == FORMAT_1_MAP.read_bytes()
    assert len(saved_stamps(tmp_path / "replaced.2")) == 5


def test_a_blank_map_and_a_deleted_folder_cost_nothing(tmp_path, processes, observer):
    (out := tmp_path / "out").mkdir()
    (out / "map.db").touch()
    sender = Sender(observer, flight_keyframes(landmarks(0), 1, count=20)[0])
    processes.start(server_processes({"output": str(out)}))
    processes.until_logged("server", "listening")
    processes.until(sender.step, pause_s=0.005)
    time.sleep(0.2)  # for the save that is under way
    shutil.rmtree(out)
    processes.until(lambda: sender.step() == 20, pause_s=0.005)
    processes.kill("server")
    assert len(saved_stamps(out)) == 20


def test_a_given_map_is_carried_on_but_never_dropped_for_another(tmp_path, processes, observer):
    out, other = tmp_path / "out", tmp_path / "other.db"
    with Store(other) as store:
        send(Server(store), "cyd", flight_keyframes(landmarks(1), 3, count=3)[0])
    sender = Sender(observer, flight_keyframes(landmarks(0), 1, count=5)[0])
    for _ in range(2):
        processes.start(server_processes({"output": str(out), "map": str(other)}))
        processes.until_logged("server", "listening")
        processes.until(lambda: sender.step() == 5, pause_s=0.005)
        processes.kill("server")
    processes.start(server_processes({"output": str(out), "map": str(FORMAT_1_MAP)}))
    processes.until(lambda: any(w in processes.log("server") for w in ("error", "listening")))
    assert f"did not grow from {FORMAT_1_MAP}" in processes.log("server")
    assert len(saved_stamps(out)) == 8


def test_a_copy_over_the_open_map_ends_the_server_clearly(tmp_path, processes):
    processes.start(server_processes({"output": str(tmp_path), "robots": "ada"}))
    processes.until_logged("server", "listening")
    shutil.copyfile(FORMAT_1_MAP, tmp_path / "map.db")
    assert processes.running["server"].wait(60) == 1
    assert "another program has written over this map" in processes.log("server")
    assert "Traceback" not in processes.log("server")
    assert (tmp_path / "map.db").read_bytes() == FORMAT_1_MAP.read_bytes()


def test_loading_and_saving_a_map_does_not_move_it(tmp_path, processes, observer):
    first, second = tmp_path / "first", tmp_path / "second"
    mr_slam("run", "--map", FORMAT_1_MAP, "--out", first)
    processes.start(server_processes({"output": str(second), "map": str(first / "map.db")}))
    assert observer.call(Trigger, "/mr_slam/save").success
    assert trajectory_files(second) == trajectory_files(first)
    processes.interrupt()
    processes.finish()
    assert trajectory_files(second) == trajectory_files(first)


def altered_server(output, change):
    """Return the server's process, with some Python that runs before the node starts."""
    (server,) = server_processes({"output": str(output)})
    code = f"{change}\nfrom mr_slam_descriptors.ros.__main__ import server\nserver()"
    (script := output / "altered.py").write_text(code)
    options = server.command[server.command.index("--ros-args") :]
    return [replace(server, command=[sys.executable, str(script), *options])]


def test_an_error_in_mapping_ends_the_server_with_one_line(tmp_path, processes, observer):
    change = "from mr_slam_descriptors.server.mapper import Mapper\nMapper.add = lambda *_: 1 / 0"
    sender = Sender(observer, flight_keyframes(landmarks(0), 1, count=5)[0])
    processes.start(altered_server(tmp_path, change))
    server = processes.running["server"]
    processes.until(lambda: sender.step() and server.poll() is not None, pause_s=0.005)
    last_line = processes.log("server").splitlines()[-1]
    assert (server.returncode, "Traceback" in processes.log("server")) == (1, False)
    assert last_line.startswith("error: mapping failed in altered.py:2 (ZeroDivisionError")
    assert len(saved_stamps(tmp_path)) >= sender.step()


# The function says that it has been called, and returns only once the test lets it.
STALL = """
import pathlib, time
from mr_slam_descriptors.{module} import {owner} as owner
def stalled(*arguments, usual=owner.{function}):
    pathlib.Path("{folder}/stalled").touch()
    while not pathlib.Path("{folder}/go").exists():
        time.sleep(0.01)
    return usual(*arguments)
owner.{function} = stalled
"""


@pytest.mark.parametrize(
    ("module", "owner", "function"),
    [
        ("server.mapper", "Mapper", "add"),
        ("results", "results", "report"),
        ("ros.topics", "live_view", "read_maps"),
    ],
    ids=["mapping", "saving", "drawing"],
)
def test_acknowledgements_wait_for_no_other_work(
    tmp_path, processes, observer, module, owner, function
):
    keyframes = flight_keyframes(landmarks(0), 1, count=20)[0]
    change = STALL.format(module=module, owner=owner, function=function, folder=tmp_path)
    sender = Sender(observer, keyframes[:5])
    observer.collect(Marker, "/mr_slam/loops")
    processes.start(altered_server(tmp_path, change))
    processes.until(lambda: sender.step() == 5, pause_s=0.005)
    with ThreadPoolExecutor() as thread:
        saving = function == "report" and thread.submit(observer.call, Trigger, "/mr_slam/save")
        try:
            processes.until((tmp_path / "stalled").exists)
            for keyframe in keyframes[5:]:
                sender.outbox.put(uplink(keyframe))
            processes.until(lambda: sender.step() == 20, pause_s=0.005)
        finally:
            (tmp_path / "go").touch()
    assert not saving or saving.result().success
    assert observer.call(Trigger, "/mr_slam/save").success
    assert summary(tmp_path)["robots"]["ada"]["keyframes"] == 20


def test_a_killed_robot_rejoins_the_map_and_a_namesake_is_refused(fleet, tmp_path, processes):
    given = {"recordings": str(fleet / "bob"), "output": str(tmp_path)}
    server, robot, player = euroc_processes(given)
    processes.start([server, robot, player])
    odometry = tmp_path / "bob.odometry.tum"
    processes.until(lambda: odometry.exists() and odometry.read_text().count("\n") > 100)
    processes.kill(robot.name)
    processes.kill(player.name)
    (namesake,) = robot_processes({"name": "bob", "calibration": str(fleet / "bob")})
    processes.start([robot, replace(namesake, name="namesake")])
    for name in (robot.name, "namesake"):
        processes.until_logged(name, "waiting for images")
    processes.start([player])
    processes.finish()
    totals = summary(tmp_path)
    assert len(totals["maps"]) == 1
    assert odometry.read_text().count("\n") > 100
    assert (tmp_path / "bob.odometry.2.tum").exists()
    assert totals["robots"]["bob"]["sessions"] >= 2
    assert processes.log("server").count("another live robot has this name") == 1


def run_through_bad_links(recordings, folder, processes, observer, outage_s):
    """The server is in a namespace of its own, and a relay is all that joins it to the robots."""
    _, *fleet = euroc_processes(
        {"recordings": ",".join(map(str, recordings)), "output": str(folder)}
    )
    robots, relays, last_sequences = [path.name for path in recordings], [], {}
    far = {"namespace": "far", "robots": ",".join(robots), "output": str(folder)}
    for robot in robots:
        ways = [(f"/{robot}/keyframes", f"/far/{robot}/keyframes")]
        ways += [(f"/far/{robot}/corrections", f"/{robot}/corrections")]
        for source, goal in ways:
            publisher = observer.node.create_publisher(UInt8MultiArray, goal, 100)
            link = BadLink(len(relays), outage_s)
            relays.append((observer.collect(UInt8MultiArray, source), link, publisher))
    processes.start([*server_processes(far), *fleet])
    processes.until(lambda: relays[0][0])
    start_s = time.monotonic()

    def relay():
        now_s = time.monotonic() - start_s
        for inbox, link, publisher in relays:
            while inbox:
                link.put(now_s, message := inbox.pop(0))
                if getattr(record := decode(message.data.tobytes()), "keyframe", True) is None:
                    last_sequences[record.robot] = record.sequence
            for message in link.take(now_s):
                publisher.publish(message)
        return all(processes.running[each.name].poll() is not None for each in fleet)

    processes.until(relay, pause_s=0.01)
    processes.interrupt()
    processes.finish()
    assert {
        name: each["keyframes"] for name, each in summary(folder)["robots"].items()
    } == last_sequences
    assert "waiting for the server to answer" in processes.log(f"{robots[0]}.robot")
    assert summary(folder)["maps"] == [robots]


def test_every_keyframe_crosses_a_bad_link_and_an_outage(fleet, tmp_path, processes, observer):
    run_through_bad_links([fleet / "ada", fleet / "bob"], tmp_path, processes, observer, (1, 13))


@pytest.mark.acceptance
def test_the_real_clips_lose_little_accuracy_to_a_bad_link_and_an_outage(
    clips, blind_clips, clip_results, tmp_path, processes, observer
):
    run_through_bad_links([blind_clips / n for n in CLIPS], tmp_path, processes, observer, (5, 25))
    truths = [clips / name for name in CLIPS]
    lossy_m, clean_m = (score(out, truths)["joint_ate_m"] for out in (tmp_path, clip_results))
    print(lossy_m, clean_m, summary(tmp_path)["robots"])
    assert lossy_m <= 1.1 * clean_m
