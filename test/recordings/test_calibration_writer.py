from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.numerics.geometry import pose
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.recordings.calibration_writer import write_calibration
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.sensors.rig import ImuNoise, Rig
from mr_slam_descriptors.simulation.sensing import simulated_rig

from rigs import WIDE_LENSES, assert_same_rig, wide_camera

STEREO = simulated_rig(2)
PINHOLE = STEREO.cameras[0]
CAMERAS = {
    "radtan": PINHOLE,
    "rational": replace(PINHOLE, distortion=np.linspace(-0.01, 0.02, 8)),
    "equidistant": replace(PINHOLE, equidistant=True),
    "cropped": replace(PINHOLE, intrinsics=np.array([310.0, 310, -20, 158])),
    **{model: wide_camera(model) for model in WIDE_LENSES},
}


@pytest.mark.parametrize("lens", CAMERAS)
def test_every_lens_reads_back(tmp_path, lens):
    rig = replace(STEREO, cameras=(CAMERAS[lens],))
    write_calibration(tmp_path / "new" / "rig", rig)
    assert_same_rig(read_calibration(tmp_path / "new" / "rig").rig, rig)


def test_a_stereo_rig_reads_back_with_all_its_estimates_and_topics(tmp_path):
    rig = Rig(
        STEREO.cameras,
        ImuNoise(*np.array([1e-4, 3e-3, 1e-5, 4e-3])),
        time_shift_ns=np.int64(-12_345_679),
        T_base_imu=pose(Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix(), np.array([1, 2, 0.3])),
        readout_s=np.float64(0.025),
        accel_gain=np.eye(3) + np.tri(3) / 50,
        gyro_gain=np.eye(3) - np.tri(3).T / 70,
        accel_bias_m_s2=np.array([0.1, -0.2, 0.3]),
    )
    write_calibration(tmp_path, rig, {"cam1": {"rostopic": "/right"}, "imu0": {"rostopic": "/imu"}})
    assert_same_rig(read_calibration(tmp_path).rig, rig)
    files = RigFiles.read(tmp_path)
    assert (files.image_topics, files.imu_topic) == (("", "/right"), "/imu")


def test_a_rig_without_an_imu_reads_back_and_gains_none(tmp_path):
    rig = Rig(STEREO.cameras, readout_s=0.01)
    write_calibration(tmp_path, rig)
    assert_same_rig(read_calibration(tmp_path, with_imu=False).rig, rig)
    with pytest.raises(InputError, match="no calibration of imu0"):
        read_calibration(tmp_path)


def test_a_folder_that_holds_a_calibration_is_left_as_it_is(tmp_path):
    (tmp_path / "imu.yaml").write_text("gyroscope_random_walk: 0.5")
    with pytest.raises(InputError, match=r"holds imu\.yaml"):
        write_calibration(tmp_path, STEREO)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["gyroscope_random_walk: 0.5"]
