"""The real nodes, as separate processes, over real DDS on loopback."""

import threading

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, Imu
from std_msgs.msg import Empty, UInt8MultiArray

from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.ros.plan import Process, plan

from bags import write_bag
from programs import CLIPS, MR_SLAM, assert_clips_make_one_good_map, summary

ROS_MAIN = [MR_SLAM[0], "-m", "mr_slam_descriptors.ros"]


@pytest.fixture
def node():
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    observer = rclpy.create_node("observer")
    yield observer
    observer.destroy_node()
    rclpy.shutdown()


def collect(node, kind, topic):
    messages = []
    node.create_subscription(kind, topic, lambda message: messages.append(message), 1000)
    return messages


def assert_on_path(header, pose, path, tolerance_m):
    rows, time_s = np.loadtxt(path), header.stamp.sec + header.stamp.nanosec * 1e-9
    expected = [np.interp(time_s, rows[:, 0], axis) for axis in rows[:, 1:4].T]
    position = [pose.position.x, pose.position.y, pose.position.z]
    np.testing.assert_allclose(position, expected, atol=tolerance_m)


def test_a_bag_and_a_folder_make_one_map_and_the_topics_tell_the_truth(
    fleet, tmp_path, processes, node
):
    bag, out = write_bag(fleet / "ada", tmp_path / "ada.bag"), tmp_path / 'odd "name": #1'
    keyframes = collect(node, UInt8MultiArray, "/bob/keyframes")
    odometry = {name: collect(node, Odometry, f"/{name}/odometry") for name in ("ada", "bob")}
    poses = {name: collect(node, PoseStamped, f"/{name}/pose") for name in ("ada", "bob")}
    processes.start([Process("echo", [*MR_SLAM, "echo", "/bob/keyframes", "--count", "2"])])
    given = {"recordings": f"{bag}, {fleet / 'bob'}", "calibration": str(fleet / "ada")}
    processes.start(plan(given | {"output": str(out)}))
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    spinner = threading.Thread(target=executor.spin, daemon=True)
    spinner.start()
    processes.finish()
    processes.until(lambda: keyframes and decode(keyframes[-1].data.tobytes()).keyframe is None)
    executor.shutdown()
    spinner.join()

    totals = summary(out)
    assert totals["maps"] == [["ada", "bob"]]
    assert totals["robots"]["bob"]["ate_m"] < 0.04
    assert [(r["frames"], r["lost_messages"]) for r in totals["robots"].values()] == [(160, 0)] * 2
    # DDS may introduce a bystander late, so it need not have heard the first messages.
    sizes = {decode(each.data.tobytes()).sequence: len(each.data) for each in keyframes}
    assert sorted(sizes) == list(range(min(sizes), totals["robots"]["bob"]["keyframes"] + 1))
    assert 0 < sum(sizes.values()) <= totals["robots"]["bob"]["uplink_bytes"]
    assert processes.log("echo").count("keyframe robot=bob") == 2
    for name in ("ada", "bob"):
        last = odometry[name][-1]
        assert (last.header.frame_id, last.child_frame_id) == (f"{name}/odom", f"{name}/imu")
        assert_on_path(last.header, last.pose.pose, out / f"{name}.odometry.tum", 1e-4)
        assert_on_path(poses[name][-1].header, poses[name][-1].pose, out / f"{name}.tum", 0.15)


def test_a_late_server_finds_the_robot_adjusts_on_request_and_saves_on_ctrl_c(
    fleet, tmp_path, processes, node
):
    _, *robot_and_player = plan(
        {"recordings": str(fleet / "bob"), "output": str(tmp_path), "rate": "0.5"}
    )
    processes.start(robot_and_player)
    processes.until(lambda: "waiting for the server" in processes.log("bob.robot"))
    command = [*ROS_MAIN, "server", "--ros-args", "-p", f"output:={tmp_path}"]
    processes.start([Process("server", command)])
    processes.until(lambda: "listening to /bob/keyframes" in processes.log("server"))
    request = node.create_publisher(Empty, "/mr_slam/adjust", 1)
    processes.until(lambda: request.publish(Empty()) or "is done" in processes.log("server"))
    processes.interrupt()
    processes.finish()
    robot = summary(tmp_path)["robots"]["bob"]
    assert 20 < robot["frames"] <= 160
    assert robot["lost_messages"] == 0
    assert len(np.loadtxt(tmp_path / "bob.tum")) == robot["keyframes"] >= 4


def test_a_robot_hears_a_best_effort_camera_and_names_a_wrong_size(brief, processes, node):
    options = ["-r", "__ns:=/own", "-r", "cam0/image_raw:=/lens", "-p", f"calibration:={brief}"]
    processes.start([Process("robot", [*ROS_MAIN, "robot", "--ros-args", *options])])
    node.create_publisher(Imu, "/own/imu0", qos_profile_sensor_data)
    camera = node.create_publisher(Image, "/lens", qos_profile_sensor_data)
    image = Image(width=4, height=2, step=4, encoding="mono8", data=[0] * 8)
    processes.until(lambda: camera.publish(image) or processes.running["robot"].poll() == 1)
    assert "error: /lens: the image is 4x2" in processes.log("robot")
    assert "Traceback" not in processes.log("robot")


@pytest.mark.acceptance
@pytest.mark.parametrize("kind", ["folders", "bags"])
def test_three_real_robots_build_one_map_in_real_time(
    clips, blind_clips, tmp_path, processes, kind
):
    paths = [blind_clips / name for name in CLIPS]
    if kind == "bags":
        paths = [write_bag(path, tmp_path / f"{path.name}.bag") for path in paths]
    processes.start(plan({"recordings": ",".join(map(str, paths)), "output": str(tmp_path)}))
    processes.finish()
    assert_clips_make_one_good_map(tmp_path, clips)


@pytest.mark.acceptance
def test_with_no_arguments_it_plays_the_simulated_fleet(tmp_path, processes, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    processes.start(plan({}))
    processes.finish()
    assert "EuRoC" in capsys.readouterr().out
    assert summary(*tmp_path.glob("results/*"))["maps"] == [["alpha", "bravo", "charlie"]]


@pytest.mark.parametrize("options", [["-r", "__ns:=/my-robot"], ["-p", "output=x"], []])
def test_a_mistyped_node_says_so_without_a_traceback(processes, options):
    processes.start([Process("robot", [*ROS_MAIN, "robot", "--ros-args", *options])])
    assert processes.running["robot"].wait(60) == 1
    assert processes.log("robot").splitlines()[-1].startswith("error: ")
    assert "Traceback" not in processes.log("robot")
