"""A robot that brings its own odometry."""

from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import Trajectory, from_vector, inverse, to_row
from mr_slam_descriptors.recordings.recording import open_recording
from mr_slam_descriptors.recordings.stamped import read_trajectory
from mr_slam_descriptors.recordings.truth import read_truths
from mr_slam_descriptors.sensors.measurements import PoseSample, in_order
from mr_slam_descriptors.sensors.rig import Rig
from mr_slam_descriptors.settings import Settings
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.sensing import Simulation, simulated_rig
from mr_slam_descriptors.simulation.world import World

from bags import write_bag, write_kalibr
from links import write_drifting_odometry
from programs import mr_slam, summary
from runs import Run
from scenes import keyframe_counts

FLIGHT = Simulation(World.generate(14), Flight(7), simulated_rig(1), 5)
T_BASE_IMU = from_vector(np.array([0.2, -0.3, 1.0, 0.3, -0.1, 0.2]))


def run(change):
    truth, rig = FLIGHT.truth(), Rig(FLIGHT.rig.cameras)
    rows = to_row(truth.poses).tolist()
    poses = [
        PoseSample(n, r[:3], r[3:]) for n, r in zip(truth.stamps_ns.tolist(), rows, strict=True)
    ]

    def changed(age_s, item):
        return change(age_s, item) if isinstance(item, PoseSample) else [item]

    return Run(rig, in_order(poses, FLIGHT.frames()), truth, changed)


def test_its_poses_pass_through_even_far_from_the_origin():
    far = run(lambda _, item: [item._replace(position_m=np.add(item.position_m, 5e4).tolist())])
    assert far.error_m < 1e-6
    assert len(far.server.mapper.atlas.observations_of(6)) > 60


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda age_s, p: [p._replace(position_m=[x + 9 * (age_s > 2) for x in p[1]])], "jumped"),
        (lambda age_s, p: [] if 2 < age_s < 3 else [p], "silent"),
    ],
)
def test_a_reset_or_a_silence_starts_a_new_session(change, reason, caplog):
    assert [count > 2 for count in keyframe_counts(run(change).server)] == [True, True]
    assert [reason in line for line in caplog.messages] == [True]


def test_a_bag_and_a_tum_file_merge_and_give_the_poses_of_the_base(fleet, tmp_path):
    truths, files = read_truths({name: fleet / name for name in ("ada", "bob")}), {}
    for seed, (name, truth) in enumerate(truths.items()):
        truths[name] = replace(truth, poses=truth.poses @ inverse(T_BASE_IMU))
        files[name] = write_drifting_odometry(truths[name], tmp_path / f"{name}.txt", seed)
    bags = [
        write_bag(fleet / "ada", tmp_path / "ada", "mcap", odometry=str(files["ada"])),
        write_bag(fleet / "bob", tmp_path / "bob.bag"),
    ]
    with pytest.raises(InputError, match="add T_base_cam"):
        open_recording(
            bags[0],
            Settings(
                calibration=str(write_kalibr(fleet / "ada", tmp_path / "k")), odometry="/odom"
            ),
        )
    extrinsics = [T_BASE_IMU @ camera.T_imu_cam for camera in simulated_rig(2).cameras]
    on_base = {f"cam{n}": {"T_base_cam": T.tolist()} for n, T in enumerate(extrinsics)}
    rigs = [
        write_kalibr(fleet / "ada", tmp_path / "a", without=("imu0", "T_cam_imu"), **on_base),
        write_kalibr(fleet / "bob", tmp_path / "b", imu0={"T_base_imu": T_BASE_IMU.tolist()}),
    ]
    options = ["--calibration", f"ada={rigs[0]},bob={rigs[1]}", "--out", out := tmp_path / "out"]
    mr_slam("run", *bags, *options, "--odometry", "/odom", "--odometry", f"bob={files['bob']}")
    assert summary(out)["maps"] == [["ada", "bob"]]

    def first(path: Trajectory, stamp_ns):
        return path.poses[path.stamps_ns.searchsorted(stamp_ns)]

    paths = {name: read_trajectory(out / f"{name}.tum") for name in truths}
    found = inverse(paths["ada"].poses[5]) @ paths["bob"].poses[5]
    ada, bob = (first(truths[name], paths[name].stamps_ns[5]) for name in truths)
    np.testing.assert_allclose(found, inverse(ada) @ bob, atol=0.08)
