"""robot.launch.py and server.launch.py, with sensors that are not our player's."""

import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image, Imu

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.ros.launch.machines import robot_processes, server_processes
from mr_slam_descriptors.ros.launch.processes import Process
from mr_slam_descriptors.ros.topics import conversions, names
from mr_slam_descriptors.sensors.measurements import Frame
from mr_slam_descriptors.settings import Settings

from bags import write_kalibr
from programs import MR_SLAM, summary


def test_a_robot_says_what_it_waits_for_and_then_maps_without_the_servers_libraries(
    fleet, tmp_path, processes, observer
):
    kalibr = write_kalibr(fleet / "bob", tmp_path / "kalibr", cam0={"rostopic": "/lens/image"})
    file = tmp_path / "robot.yaml"
    file.write_text(
        f"/**:\n  ros__parameters: {{calibration: {kalibr}, keyframe_period_s: 1, max_tracks: 5}}"
    )
    for library in ("gtsam", "faiss", "plotly", "rosbags", "rich", "torch"):
        (tmp_path / f"{library}.py").write_text("raise ImportError('it is not installed')")
    common = {"namespace": "site", "use_sim_time": "true"}
    own = {"name": "rover", "imu": "/board/imu", "params_file": str(file), "max_tracks": "150"}
    statuses, node = observer.collect(DiagnosticArray, "/diagnostics"), observer.node
    processes.start(server_processes(common | {"output": str(tmp_path)}))
    processes.until_logged("site.server", "waiting for robots, on /site/*/keyframes")
    processes.start(robot_processes(common | own), PYTHONPATH=str(tmp_path))
    node.create_publisher(Imu, "/imu/data", 1)
    processes.until_logged("site.rover.robot", "(others: /imu/data)")
    assert "waiting for images on /lens/image" in processes.log("site.rover.robot")

    # As `ros2 bag play --clock` would, of a best-effort IMU and a compressed colour camera.
    imu = node.create_publisher(Imu, "/board/imu", qos_profile_sensor_data)
    camera = node.create_publisher(CompressedImage, "/lens/image/compressed", 10)
    clock = node.create_publisher(Clock, "/clock", 1)
    processes.until(lambda: imu.get_subscription_count() and camera.get_subscription_count())
    for count, item in enumerate(open_recording(fleet / "bob", Settings()).read()):
        if not isinstance(item, Frame):
            imu.publish(conversions.imu_message(item, ""))
            time.sleep(0.004)
            continue
        jpeg = cv2.imencode(".jpg", np.dstack(item.images * 3))[1].tobytes()
        message = CompressedImage(format="jpeg", data=jpeg[: 99 if 500 < count < 512 else None])
        conversions.fill_header(message.header, item.stamp_ns, "")
        camera.publish(message)
        clock.publish(Clock(clock=message.header.stamp))
    processes.interrupt()
    processes.finish()

    robot = summary(tmp_path)["robots"]["rover"]
    assert (robot["faults"]["damaged_messages"], robot["sessions"]) == (1, 1)
    assert 6 <= robot["keyframes"] <= 9
    own = [each for each in statuses if each.status[0].hardware_id == "/site/rover"]
    assert own[0].status[0].level == DiagnosticStatus.WARN
    running = [each for each in own if each.status[0].level == DiagnosticStatus.OK]
    assert abs(running[0].header.stamp.sec - message.header.stamp.sec) < 10


def test_a_robot_hears_a_best_effort_camera_and_names_a_wrong_size(brief, processes, observer):
    given = {"name": "own", "remap": "cam0/image_raw:=/lens", "calibration": str(brief)}
    processes.start(robot_processes(given))
    camera = observer.node.create_publisher(Image, "/lens", qos_profile_sensor_data)
    image = Image(width=4, height=2, step=4, encoding="mono8", data=[0] * 8)
    processes.until(lambda: camera.publish(image) or processes.running["own.robot"].poll() == 1)
    assert "error: /lens: the image is 4x2" in processes.log("own.robot")
    assert "Traceback" not in processes.log("own.robot")


@pytest.mark.parametrize("options", [["-r", "__ns:=/my-robot"], ["-p", "output=x"], []])
def test_a_mistyped_node_says_so_without_a_traceback(processes, options):
    command = [MR_SLAM[0], "-m", "mr_slam_descriptors.ros", "robot", "--ros-args", *options]
    processes.start([Process("robot", command)])
    assert processes.running["robot"].wait(60) == 1
    assert processes.log("robot").splitlines()[-1].startswith("error: ")
    assert "Traceback" not in processes.log("robot")


@pytest.mark.parametrize(
    ("given", "reason"),
    [({}, "needs a name"), ({"name": "../x"}, "no name"), ({"name": "a", "params_file": "x"}, "x")],
)
def test_bad_launch_arguments_are_refused(given, reason):
    with pytest.raises(InputError, match=reason):
        robot_processes(given)


def test_rviz_gets_the_shipped_view_in_the_fleets_namespace(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="no rviz2"):
        server_processes({"rviz": "true"})
    (tmp_path / "rviz2").touch(0o700)
    _, rviz = server_processes({"rviz": "true", "namespace": "site"})
    assert (rviz.command[-1], rviz.required) == ("__ns:=/site", False)
    displays = yaml.safe_load(Path(rviz.command[2]).read_text())["Visualization Manager"][
        "Displays"
    ]
    shown = {each["Topic"]["Value"] for each in displays if "Topic" in each}
    assert shown == {names.PATHS, names.LOOPS, names.LANDMARKS}
