from dataclasses import replace

import numpy as np
import pytest

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.bag_topics import BagTopics
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.recordings.messages import IMAGE
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.sensors.projection import Projection
from mr_slam_descriptors.sensors.rig import DEFAULT_IMU_NOISE
from mr_slam_descriptors.share import EUROC_CALIBRATION

from rigs import assert_same_rig

MAIN = """%YAML:1.0

imu: 1
num_of_cam: 2
imu_topic: "/rig/imu"
image0_topic: "/rig/left"
image1_topic: "/rig/right"
cam0_calib: "left.yaml"
cam1_calib: "right.yaml"
estimate_extrinsic: 1  # a guess
body_T_cam0: !!opencv-matrix
   rows: 4
   cols: 4
   dt: d
   data: [0., 0., 1., 0.04, -1., 0., 0., 0.05,
          0., -1., 0., 1e-2, 0., 0., 0., 1.]
body_T_cam1: !!opencv-matrix
   rows: 4
   cols: 4
   dt: d
   data: [0, 0, 1, 0.04, -1, 0, 0, -0.06, 0, -1, 0, 0.01, 0, 0, 0, 1]
acc_n: 0.1
gyr_n: 0.02
acc_w: 0.003
gyr_w: 4.0e-4
estimate_td: 1
td: -0.012
"""
HEADER = "%YAML:1.0\n---\nimage_width: 640\nimage_height: 480\n"
RADTAN = "distortion_parameters: {k1: -0.2, k2: 0.1, p1: 0.003, p2: 0.004}\n"
LENSES = {
    "PINHOLE": RADTAN + "projection_parameters: {fx: 400, fy: 401, cx: 320, cy: 240}",
    "MEI": RADTAN
    + "mirror_parameters: {xi: 1.5}\n"
    + "projection_parameters: {gamma1: 400, gamma2: 401, u0: 320, v0: 240}",
    "KANNALA_BRANDT": "projection_parameters:\n"
    + "  {k2: -0.2, k3: 0.1, k4: 0.003, k5: 0.004, mu: 400, mv: 401, u0: 320, v0: 240}",
}
T_BODY_CAM0 = [[0, 0, 1, 0.04], [-1, 0, 0, 0.05], [0, -1, 0, 0.01], [0, 0, 0, 1]]


def configuration(folder, old="", new="", model="PINHOLE"):
    """Write the three files with `old` replaced by `new`, and return the main one."""
    camera = f"{HEADER}model_type: {model}\n{LENSES[model]}\n"
    folder.mkdir(exist_ok=True)
    for name, text in {"main.yaml": MAIN, "left.yaml": camera, "right.yaml": camera}.items():
        (folder / name).write_text(text.replace(old, new))
    return folder / "main.yaml"


def test_the_main_file_gives_poses_time_shift_noise_densities_and_topics(tmp_path):
    path = configuration(tmp_path)
    rig, files = read_calibration(path).rig, RigFiles.read(path)
    np.testing.assert_allclose(rig.cameras[0].T_imu_cam, T_BODY_CAM0, atol=1e-12)
    assert (rig.cameras[1].T_imu_cam[1, 3], rig.time_shift_ns) == (-0.06, -12_000_000)
    np.testing.assert_allclose(rig.imu_noise.as_array() * 200**0.5, [0.02, 0.1, 4e-4, 0.003])
    assert (files.image_topics, files.imu_topic) == (("/rig/left", "/rig/right"), "/rig/imu")
    with pytest.raises(InputError, match="Set image1_topic in"):
        BagTopics(tmp_path, {"/rig/left": IMAGE, "/other": IMAGE}).image_topics(files)


@pytest.mark.parametrize("model", LENSES)
def test_each_camera_model_is_read(tmp_path, model):
    camera = read_calibration(configuration(tmp_path, model=model)).rig.cameras[1]
    assert (camera.size, camera.intrinsics.tolist()) == ((640, 480), [400, 401, 320, 240])
    assert camera.distortion.tolist() == [-0.2, 0.1, 0.003, 0.004]
    assert camera.equidistant == (model == "KANNALA_BRANDT")
    assert camera.projection == (Projection("omni", xi=1.5) if model == "MEI" else Projection())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", " \r\n"),
        ("\n", "\r"),
        ("%", "\ufeff%"),
        ("%YAML:1.0", ""),
        ("data: ", "data:"),
        ("td: ", "td:"),
    ],
)
def test_any_way_of_saving_reads_the_same_as_a_file_or_a_folder(tmp_path, old, new):
    clean = read_calibration(configuration(tmp_path / "clean")).rig
    path = configuration(tmp_path / "saved", old, new)
    assert_same_rig(read_calibration(path).rig, clean)
    assert_same_rig(read_calibration(path.parent).rig, clean)


@pytest.mark.parametrize(("count", "mono"), [(1, False), (2, True)])
def test_one_camera_needs_no_second_camera_file(tmp_path, count, mono):
    path = configuration(tmp_path, "num_of_cam: 2", f"num_of_cam: {count}")
    (tmp_path / "right.yaml").unlink()
    assert len(read_calibration(path, mono).rig.cameras) == 1


def test_noise_that_is_left_out_has_its_default(tmp_path):
    noise = read_calibration(configuration(tmp_path, "acc_w: 0.003", "")).rig.imu_noise
    assert noise.accelerometer_random_walk == DEFAULT_IMU_NOISE.accelerometer_random_walk


def test_without_an_imu_the_body_is_the_base(tmp_path):
    rig = read_calibration(configuration(tmp_path, "imu: 1", "imu: 0"), with_imu=False).rig
    np.testing.assert_allclose(rig.cameras[0].T_imu_cam, T_BODY_CAM0, atol=1e-12)


@pytest.mark.parametrize("file", ["main.yaml", "own.yaml"])
def test_our_own_keys_may_go_in_the_main_file_or_beside_it(tmp_path, file):
    plain = read_calibration(configuration(tmp_path)).rig
    with (tmp_path / file).open("a") as stream:
        stream.write(f"cam0: {{readout_time: 0.02}}\nimu0: {{T_base_imu: {T_BODY_CAM0}}}")
    expected = replace(plain, readout_s=0.02, T_base_imu=np.array(T_BODY_CAM0))
    assert_same_rig(read_calibration(tmp_path).rig, expected)


def test_a_folder_with_several_configurations_is_refused_unless_it_has_kalibrs_files(tmp_path):
    (tmp_path / "mono.yaml").write_text(configuration(tmp_path).read_text())
    with pytest.raises(InputError, match=r"give one of main\.yaml, mono\.yaml"):
        read_calibration(tmp_path)
    (tmp_path / "rig.yaml").write_text(EUROC_CALIBRATION.read_text())
    assert_same_rig(read_calibration(tmp_path).rig, read_calibration(EUROC_CALIBRATION).rig)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("extrinsic: 1", "extrinsic: 2", "'estimate_extrinsic' is 2, so .* not known"),
        ("imu: 1", "imu: 0", "with 'imu: 1', or the robot's own odometry"),
        ("num_of_cam: 2", "num_of_cam: 3", "'num_of_cam' is 3, but must be 1 or 2"),
        ('"right.yaml"', '"lost.yaml"', r"'cam1_calib' names .*lost\.yaml"),
        ("body_T_cam1", "body_T_cam2", "'body_T_cam1' is missing"),
        ("-0.06", "-60", "body_T_cam1: .* in metres"),
        ("PINHOLE", "SCARAMUZZA", r"left\.yaml: model_type is 'SCARAMUZZA'"),
        ("fy: 401,", "", r"left\.yaml, projection_parameters: 'fy' is missing"),
        ("gyr_n: 0.02", "gyr_n: 0", "'gyr_n' is 0, but must be positive"),
        ("gyr_n", "gyro_n", "write 'gyr_n'"),
        ("\ntd", "\nTD", "write 'td'"),
        ("\ntd", "\nreadout_time", "'readout_time' is not read here; put it directly under cam0"),
    ],
)
def test_an_unusable_configuration_is_refused_with_its_cause(tmp_path, old, new, reason):
    with pytest.raises(InputError, match=reason):
        read_calibration(configuration(tmp_path, old, new))


def test_a_camera_file_alone_is_refused(tmp_path):
    with pytest.raises(InputError, match="VINS-Fusion's main configuration file"):
        read_calibration(configuration(tmp_path).with_name("left.yaml"))
