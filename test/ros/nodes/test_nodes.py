"""The real nodes, as separate processes, over real DDS on loopback."""

import json

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from mr_slam_descriptors.numerics.geometry import from_vector, inverse
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.recordings.stamped import read_trajectory
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.ros.launch.euroc import euroc_processes
from mr_slam_descriptors.ros.launch.machines import server_processes
from mr_slam_descriptors.ros.launch.processes import Process

from bags import write_bag, write_kalibr
from links import write_drifting_odometry
from programs import (
    CLIPS,
    MR_SLAM,
    assert_clips_make_one_good_map,
    assert_summary_agrees_with_the_scorer,
    summary,
)
from ros_tools import matrix

T_BASE_IMU = from_vector(np.array([0.1, 0.2, 0.5, 0.3, 0.0, 0.1]))


def position_on(path, header):
    rows, time_s = np.loadtxt(path), header.stamp.sec + header.stamp.nanosec * 1e-9
    return [np.interp(time_s, rows[:, 0], axis) for axis in rows[:, 1:4].T]


def xyz(point):
    return [point.x, point.y, point.z]


def test_a_bag_and_a_folder_make_one_map_and_the_topics_tell_the_truth(
    fleet, tmp_path, processes, observer
):
    bag, out = write_bag(fleet / "bob", tmp_path / "bob", "mcap"), tmp_path / 'odd "name": #1'
    extrinsics = {"T_base_imu": T_BASE_IMU.tolist()}
    lens = ("intrinsics", "resolution", "distortion_coeffs", "distortion_model")
    kalibr = write_kalibr(fleet / "bob", tmp_path / "kalibr", without=lens, imu0=extrinsics)
    keyframes, tf = (
        observer.collect(UInt8MultiArray, "/bob/keyframes"),
        observer.collect(TFMessage, "/tf"),
    )
    odometry = observer.collect(Odometry, "/ada/odometry")
    poses, path = observer.collect(PoseStamped, "/ada/pose"), observer.collect(Path, "/ada/path")
    markers = observer.collect(MarkerArray, "/mr_slam/paths")
    loops = observer.collect(Marker, "/mr_slam/loops")
    clouds = observer.collect(PointCloud2, "/mr_slam/landmarks")
    processes.start([Process("echo", [*MR_SLAM, "echo", "/bob/keyframes", "--count", "2"])])
    given = {"recordings": f"{fleet / 'ada'}, {bag}", "calibration": f"bob={kalibr}"}
    processes.start(euroc_processes(given | {"output": str(out)}))
    processes.finish()
    processes.until(lambda: keyframes and decode(keyframes[-1].data.tobytes()).keyframe is None)

    totals = summary(out)
    assert totals["maps"] == [["ada", "bob"]]
    assert totals["robots"]["ada"]["ate_m"] < 0.04
    assert totals["robots"]["ada"]["live_ate_m"] == totals["joint_live_ate_m"][0] < 0.1
    assert [(r["frames"], r["lost_messages"]) for r in totals["robots"].values()] == [(160, 0)] * 2
    # DDS may discover the observer late, so it need not have heard the first messages.
    sizes = {decode(each.data.tobytes()).sequence: len(each.data) for each in keyframes}
    assert sorted(sizes) == list(range(min(sizes), totals["robots"]["bob"]["keyframes"] + 1))
    assert 0 < sum(sizes.values()) <= totals["robots"]["bob"]["uplink_bytes"]
    assert processes.log("echo").count("keyframe robot=bob") == 2

    last, placed = odometry[-1], poses[-1]
    assert (last.header.frame_id, last.child_frame_id) == ("ada/odom", "ada/base_link")
    expected = position_on(out / "ada.odometry.tum", last.header)
    np.testing.assert_allclose(xyz(last.pose.pose.position), expected, atol=1e-4)
    expected = position_on(out / "ada.tum", placed.header)
    np.testing.assert_allclose(xyz(placed.pose.position), expected, atol=0.15)
    expected = position_on(out / "ada.live.tum", placed.header)
    np.testing.assert_allclose(xyz(placed.pose.position), expected, atol=1e-4)

    jumps_m = []
    for name, T_base_imu in (("ada", np.eye(4)), ("bob", T_BASE_IMU)):
        own = [
            each.transforms for each in tf if each.transforms[0].child_frame_id == f"{name}/odom"
        ]
        T_map_odom, T_odom_base = np.array([list(map(matrix, each)) for each in own]).swapaxes(0, 1)
        T_map_base = read_trajectory(out / f"{name}.tum").poses[-1] @ inverse(T_base_imu)
        np.testing.assert_allclose(T_map_odom[-1] @ T_odom_base[-1], T_map_base, atol=0.2)
        assert np.abs(np.diff(T_odom_base, axis=0)).max() < 0.3
        jumps_m.append(np.abs(np.diff(T_map_odom, axis=0)).max())
    assert max(jumps_m) > 0.5  # the merge moved one robot in the map, and not in its odometry

    assert {each.ns for each in markers[-1].markers} == {"", "ada", "bob"}
    assert min(clouds[-1].width, 20 * len(loops[-1].points)) > 200
    np.testing.assert_allclose(
        xyz(path[-1].poses[3].pose.position), np.loadtxt(out / "ada.tum")[3, 1:4], atol=0.1
    )


def test_a_late_server_finds_the_robot_serves_requests_and_saves_on_ctrl_c(
    fleet, tmp_path, processes, observer
):
    truth = read_truths({"": fleet / "bob"})[""]
    own = write_drifting_odometry(truth, tmp_path / "own.txt", seed=0)
    given = {"recordings": str(fleet / "bob"), "output": str(tmp_path), "odometry": str(own)}
    _, *robot_and_player = euroc_processes(given | {"rate": "0.5"})
    tf, statuses = (
        observer.collect(TFMessage, "/tf"),
        observer.collect(DiagnosticArray, "/diagnostics"),
    )
    processes.start(robot_and_player)
    processes.until_logged("bob.robot", "the server, as nothing subscribes to /bob/keyframes")
    processes.start(server_processes({"output": str(tmp_path)}))

    def figure(node, key):
        own = [each.status[0] for each in statuses if each.status[0].name == f"mr_slam: {node}"]
        return own and json.loads({v.key: v.value for v in own[-1].values}[key])

    processes.until(
        lambda: (figure("server", "keyframes") or 0) >= 4 and figure("bob robot", "map") == 0
    )
    assert observer.call(Trigger, "/mr_slam/save").success
    assert summary(tmp_path)["maps"] == [["bob"]]
    assert "has started" in observer.call(Trigger, "/mr_slam/adjust").message
    processes.until_logged("server", "is done")
    processes.interrupt()
    processes.finish()
    totals = summary(tmp_path)
    assert totals["robots"]["bob"]["lost_messages"] == 0
    assert len(np.loadtxt(tmp_path / "bob.tum")) == totals["robots"]["bob"]["keyframes"] >= 4
    assert "live_view" not in totals["server_cpu_s"]  # nobody watched
    # The robot's own odometry publishes the rest of the tree.
    assert {each.child_frame_id for message in tf for each in message.transforms} == {"bob/odom"}


@pytest.mark.acceptance
@pytest.mark.parametrize("kind", ["folders", "ros1", "mcap"])
def test_three_real_robots_build_one_map_in_real_time(
    clips, blind_clips, tmp_path, processes, kind
):
    source, suffix = clips if kind == "folders" else blind_clips, ".bag" * (kind == "ros1")
    paths = [source / name for name in CLIPS]
    if kind != "folders":
        paths = [write_bag(path, tmp_path / f"{path.name}{suffix}", kind) for path in paths]
    processes.start(
        euroc_processes({"recordings": ",".join(map(str, paths)), "output": str(tmp_path)})
    )
    processes.finish()
    assert_clips_make_one_good_map(tmp_path, clips)
    if kind == "folders":  # only these give the server ground truth to score against
        assert_summary_agrees_with_the_scorer(tmp_path, paths)


@pytest.mark.acceptance
def test_with_no_arguments_it_plays_the_simulated_fleet(tmp_path, processes, capsys):
    processes.start(euroc_processes({"output": str(tmp_path)}))
    processes.finish()
    assert "EuRoC" in capsys.readouterr().out
    assert summary(tmp_path)["maps"] == [["alpha", "bravo", "charlie"]]
