import threading

import numpy as np

from mr_slam_descriptors.protocol.codec import decode, encode
from mr_slam_descriptors.protocol.records import Correction
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.results.tum import RobotFiles
from mr_slam_descriptors.robot.robot import Robot
from mr_slam_descriptors.runtime.offline import Replay, robot_processes, run_fleet


class ClockServer:
    """Shifts a robot along x by the running time of the newest data that it has had."""

    def receive_all(self, batch, _):
        replies = []
        for _, data in batch:
            message, T_map_odom = decode(data), np.eye(4)
            T_map_odom[0, 3] = message.statistics.duration_s
            session = message.boot_id, message.session
            replies.append(encode(Correction(*session, message.sequence + 1, 0, 0, T_map_odom)))
        return replies


def test_a_live_pose_rests_only_on_data_that_is_a_fifth_of_a_second_older(fleet, tmp_path):
    recording = open_recording(fleet / "bob")
    start_s = 1e-9 * int(min((fleet / "bob/mav0/cam0/data").iterdir()).stem)
    robot, files = Robot("bob", recording.calibration.rig), RobotFiles(tmp_path, "bob")
    with robot_processes([Replay(robot, recording, files)]) as links:
        assert run_fleet(links, ClockServer(), threading.Event(), lambda _: None) is None
    files.close()
    live = np.loadtxt(tmp_path / "bob.live.tum")
    odometry = np.loadtxt(tmp_path / "bob.odometry.tum")[-len(live) :]
    np.testing.assert_array_equal(live[:, 0], odometry[:, 0])
    ages_s = live[:, 0] - start_s - (live[:, 1] - odometry[:, 1])
    assert len(live) > 80
    assert 0.2 <= ages_s.min() < 0.5
