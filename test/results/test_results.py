import numpy as np
import pytest

from mr_slam_descriptors.numerics.geometry import Trajectory, pose
from mr_slam_descriptors.results.error import ate_m
from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.results.tum import tum_text
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight

from scenes import flight_keyframes, landmarks, random_pose, send


def test_error_forgives_a_rigid_motion_but_not_scale_or_a_mirror():
    def corners(scale):
        points = np.vstack([np.diag([3.0, 2.0, 1.0]), -np.diag([3.0, 2.0, 1.0])]) * scale
        return Trajectory(np.arange(6), pose(np.tile(np.eye(3), (6, 1, 1)), points))

    truth = corners(1)
    moved = Trajectory(truth.stamps_ns, random_pose(np.random.default_rng(0)) @ truth.poses)
    assert ate_m([(moved, truth)]) == pytest.approx(0, abs=1e-12)
    assert ate_m([(corners(1.1), truth)]) == pytest.approx(0.1 * (14 / 3) ** 0.5)
    assert ate_m([(corners([1, 1, -1]), truth)]) == pytest.approx((4 / 3) ** 0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("speed", "true_speed", "expected_m"),
    [(0, 0, 0), (1, 1, 0), (0, 1, 2**0.5), (1, 0, 2**0.5), (1.5, 1, 0.5 * 2**0.5)],
)
def test_a_parked_robot_and_a_straight_path_are_scored_without_a_warning(
    speed, true_speed, expected_m
):
    def line(velocity):
        stamps = np.arange(5)
        return Trajectory(stamps, pose(np.tile(np.eye(3), (5, 1, 1)), np.outer(stamps, velocity)))

    error_m = ate_m([(line([speed, 0.0, 0.0]), line([0.0, true_speed, 0.0]))])
    assert error_m == pytest.approx(expected_m, abs=1e-9)


def test_a_stamp_keeps_every_digit():
    assert tum_text(Trajectory(np.array([1403636624063555584]), np.eye(4)[None])).startswith(
        "1403636624.063555584 0.000000 "
    )


def test_sessions_share_a_file_only_if_they_share_a_map(tmp_path):
    server = Server()
    sessions = [flight_keyframes(landmarks(world), n + 1)[0] for n, world in enumerate((0, 1, 0))]
    for session, keyframes in enumerate([*sessions[:2], sessions[2][:1]]):
        send(server, "ada", keyframes, session)
    assert len(write_results(tmp_path, server).maps) == 3
    send(server, "ada", sessions[2][1:], session=2, first=1)
    summary = write_results(tmp_path, server)
    assert {path.name for path in tmp_path.iterdir()} == {
        *("ada.tum", "map.ply", "map.g2o", "ada.2.tum", "map.2.ply", "map.2.g2o"),
        *("summary.json", "report.html"),
    }
    assert summary.maps == [["ada"], ["ada.2"]]
    assert (summary.robots["ada"].keyframes, summary.robots["ada"].sessions) == (60, 3)
    assert [len(np.loadtxt(tmp_path / f"{name}.tum")) for name in ("ada", "ada.2")] == [40, 20]


def test_error_leaves_out_poses_in_a_gap_of_the_truth():
    whole = Trajectory(np.arange(100) * 10**8, Flight(0).T_world_imu(np.arange(100) / 10))
    kept = np.r_[5:30, 70:95]
    gappy = Trajectory(whole.stamps_ns[kept], whole.poses[kept])
    assert ate_m([(whole, gappy)]) == pytest.approx(0, abs=1e-9)
