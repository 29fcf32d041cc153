from dataclasses import replace

import numpy as np
import pytest
import yaml

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.recordings.calibration import read_calibration
from mr_slam_descriptors.recordings.rig_files import RigFiles
from mr_slam_descriptors.sensors.projection import Projection
from mr_slam_descriptors.sensors.rig import DEFAULT_IMU_NOISE
from mr_slam_descriptors.share import EUROC_CALIBRATION

from programs import shared
from rigs import assert_same_rig


def test_the_shipped_calibration_is_that_of_euroc_and_of_openvins(clips):
    shipped = read_calibration(EUROC_CALIBRATION).rig
    assert_same_rig(shipped, read_calibration(clips / "MH_01_stereo").rig)
    assert_same_rig(shipped, read_calibration(shared("data/calibration/euroc_mav")).rig)


@pytest.mark.parametrize(("name", "cameras"), [("d435i", 2), ("rs_d455", 1), ("tum_vi", 2)])
def test_real_kalibr_files_load(name, cameras):
    rig = read_calibration(shared(f"data/calibration/{name}")).rig
    assert [camera.equidistant for camera in rig.cameras] == [name == "tum_vi"] * cameras


def test_either_direction_of_the_extrinsics_and_any_way_of_saving_read_the_same(tmp_path):
    chain = yaml.safe_load(EUROC_CALIBRATION.read_text())
    chain["cam0"]["T_cam_imu"] = np.linalg.inv(chain["cam0"].pop("T_imu_cam")).tolist()
    text = yaml.safe_dump(chain).replace("0.002\n", "2e-3\n").replace("\n", "\r\n")
    (tmp_path / "rig.yaml").write_bytes(f"\ufeff%YAML:1.0\r\n\r\n{text}".encode())
    assert_same_rig(read_calibration(tmp_path).rig, read_calibration(EUROC_CALIBRATION).rig)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[752, 480]", "[320, 240]", "contradict the resolution"),
        ("458.654, ", "", "4 finite number"),
        ("radtan", "fov", "distortion_model is 'fov'"),
        ("pinhole", "omni", r"5 finite.*\[xi, fx, fy, cx, cy\]"),
        ("pinhole", "scaramuzza", "use one of pinhole, omni, ds, eucm"),
        ("0.999557249008", "1.5", "not a rotation"),
        ("  T_imu_cam", "  T_other", "pose on the IMU is missing"),
        ("0.0453689425024", "-0.064", "same position as cam0"),
        ("-0.064676986768", "-64.7", "in metres"),
        ("  rostopic", "  camera_model: omni\n  rostopic", "'camera_model' is given twice"),
        ("cam0:", "date: 2024-31-01\ncam0:", "month"),
        ("2.0e-3", "0", "must be positive"),
        ("gyroscope_random_walk", "gyro_random_walk", "write 'gyroscope_random_walk'"),
        ("cam0:", "cam0: [", "line"),
    ],
)
def test_a_mistake_is_named_in_one_line_with_its_file(tmp_path, old, new, reason):
    path = tmp_path / "rig.yaml"
    path.write_text(EUROC_CALIBRATION.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=rf"^[^\n]*rig\.yaml[^\n]*{reason}[^\n]*$"):
        read_calibration(path)


def test_two_files_that_disagree_are_both_named(tmp_path):
    (tmp_path / "a.yaml").write_text(EUROC_CALIBRATION.read_text())
    (tmp_path / "b.yaml").write_text(EUROC_CALIBRATION.read_text().replace("458.654", "400"))
    with pytest.raises(InputError, match=r"b\.yaml, cam0: 'intrinsics' contradicts .*a\.yaml"):
        read_calibration(tmp_path)


def test_a_folder_with_kalibrs_inputs_beside_its_outputs_loads(tmp_path):
    chain = yaml.safe_load(EUROC_CALIBRATION.read_text())
    (tmp_path / "x-camchain-imucam.yaml").write_text(yaml.safe_dump(chain))
    (tmp_path / "imu.yaml").write_text(
        yaml.safe_dump(chain.pop("imu0") | {"update_rate": 200}).replace("0.002\n", "2e-3\n")
    )
    del chain["cam0"]["T_imu_cam"], chain["cam1"]["T_imu_cam"]
    (tmp_path / "x-camchain.yaml").write_text(yaml.safe_dump(chain))
    assert_same_rig(read_calibration(tmp_path).rig, read_calibration(EUROC_CALIBRATION).rig)


def test_intrinsics_may_come_from_a_real_ros_camera_file(tmp_path):
    chain = yaml.safe_load(EUROC_CALIBRATION.read_text())
    extrinsics = {"imu0": chain["imu0"], "cam0": {"T_imu_cam": chain["cam0"]["T_imu_cam"]}}
    (tmp_path / "extrinsics.yaml").write_text(yaml.safe_dump(extrinsics))
    with pytest.raises(InputError, match="ROS camera file"):
        read_calibration(tmp_path)
    (tmp_path / "ost.yaml").symlink_to(shared("data/calibration/ros_mono/ost.yaml"))
    (raw,) = read_calibration(tmp_path).rig.cameras
    assert (raw.size, raw.intrinsics[2], raw.distortion[1]) == ((1920, 1080), 964.986969, 0.069268)
    (tmp_path / "topic.yaml").write_text("cam0: {rostopic: /camera/image_rect}")
    (rectified,) = read_calibration(tmp_path).rig.cameras
    assert (rectified.intrinsics[0], rectified.distortion.any()) == (1522.56189, False)


def test_one_cameras_pose_on_the_base_places_the_other(tmp_path):
    (tmp_path / "rig.yaml").write_text(EUROC_CALIBRATION.read_text())
    (tmp_path / "base.yaml").write_text(f"cam0: {{T_base_cam: {np.eye(4).tolist()}}}")
    a, b = (camera.T_imu_cam for camera in read_calibration(tmp_path).rig.cameras)
    on_base = [
        camera.T_imu_cam for camera in read_calibration(tmp_path, with_imu=False).rig.cameras
    ]
    np.testing.assert_allclose(on_base, [np.eye(4), np.linalg.inv(a) @ b], atol=1e-9)


POSE = str(np.eye(4).tolist())
OPENCV_FILE = """%YAML:1.0
---
imu: 1
image_width: 640
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [1., 0., 0., 0., 1., 0., 0., 0., 1.]
"""


@pytest.mark.parametrize("beside", [True, False], ids=["own file", "same file"])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"T_base_imu: {POSE}", "'T_base_imu' is not read here; put it directly under imu0"),
        (f"imu: {{T_base_imu: {POSE}}}", "imu: 'T_base_imu' is not read here"),
        (f"robot: {{frames: {{T_base_imu: {POSE}}}}}", "frames: 'T_base_imu' is not read here"),
        ("Cam0: {rostopic: /left}", "Cam0: 'rostopic' is not read here"),
        ("rostopic: /left", "'rostopic' is not read here"),
        ("time_shift_cam_imu: 0.01", "write 'timeshift_cam_imu' under cam0"),
    ],
)
def test_a_key_outside_its_sensor_is_refused_by_name(tmp_path, text, reason, beside):
    (tmp_path / "rig.yaml").write_text(EUROC_CALIBRATION.read_text())
    with (tmp_path / ("own.yaml" if beside else "rig.yaml")).open("a") as file:
        file.write(text)
    with pytest.raises(InputError, match=reason):
        read_calibration(tmp_path)


@pytest.mark.parametrize(
    ("sensor", "key", "advice"),
    [
        ("imu0", "T_imu_base", "write 'T_base_imu'"),
        ("imu0", "T_base_link_imu", "write 'T_base_imu'"),
        ("imu0", "timeshift_cam_imu", "under cam0"),
        ("imu0", "T_base_cam", "under cam0 or cam1"),
        ("cam0", "time_shift_cam_imu", "write 'timeshift_cam_imu'"),
        ("cam0", "timeshift_imu_cam", "write 'timeshift_cam_imu'"),
        ("cam0", "T_base_imu", "under imu0"),
        ("cam0", "ros_topic", "write 'rostopic'"),
        ("cam1", "timeshift_cam_imu", "under cam0"),
        ("cam1", "readout_time", "under cam0"),
        ("cam0", "read_out_time", "write 'readout_time'"),
        ("imu0", "accelerometer_gains", "write 'accelerometer_gain'"),
    ],
)
def test_a_key_that_is_nearly_right_is_refused_by_name(brief, tmp_path, sensor, key, advice):
    (tmp_path / "rig.yaml").write_text(EUROC_CALIBRATION.read_text())
    (tmp_path / "own.yaml").write_text(f"{sensor}: {{{key}: 0.01}}")
    with (brief / "mav0" / sensor / "sensor.yaml").open("a") as file:
        file.write(f"\n{key}: 0.01")
    for folder in (tmp_path, brief):
        with pytest.raises(InputError, match=f"'{key}' is not read.*{advice}"):
            read_calibration(folder)


def test_kalibrs_working_folder_for_a_stereo_rig_loads(tmp_path):
    chain = yaml.safe_load(EUROC_CALIBRATION.read_text())
    chain["cam1"]["T_cn_cnm1"] = np.eye(4).tolist()
    (tmp_path / "x-camchain-imucam.yaml").write_text(yaml.safe_dump(chain))
    chain["cam1"]["T_cn_cnm1"][0][3] += 1e-15
    chain["cam1"]["intrinsics"][0] += 1e-13
    (tmp_path / "x-camchain.yaml").write_text(yaml.safe_dump(chain))
    (tmp_path / "april.yaml").write_text("target_type: aprilgrid\ntagCols: 6\ntagSize: 0.088")
    assert_same_rig(read_calibration(tmp_path).rig, read_calibration(EUROC_CALIBRATION).rig)


@pytest.mark.parametrize(
    "files",
    [
        {"RIG.YAML": None},
        {"rig.yml": None, "vins.yaml": OPENCV_FILE},
        {"rig.yaml": None, "map.yaml": "image: map.pgm\nresolution: 0.05"},
    ],
)
def test_a_folder_loads_beside_other_programs_files_and_in_capitals(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text or EUROC_CALIBRATION.read_text())
    assert_same_rig(read_calibration(tmp_path).rig, read_calibration(EUROC_CALIBRATION).rig)


def euroc_with(folder, sensor, **entries):
    chain = yaml.safe_load(EUROC_CALIBRATION.read_text())
    chain[sensor] |= entries
    (folder / "rig.yaml").write_text(yaml.safe_dump(chain))
    return folder


def with_lens(folder, model, parameters, lens):
    intrinsics = [*parameters, 400, 401, 370, 240]
    return euroc_with(
        folder, "cam0", camera_model=model, intrinsics=intrinsics, distortion_model=lens
    )


@pytest.mark.parametrize(
    ("parameters", "lens", "expected"),
    [
        ([1.7], "radtan", Projection("omni", xi=1.7)),
        ([0.8], "none", Projection("omni", xi=0.8)),
        ([-0.2, 0.6], "none", Projection("ds", xi=-0.2, alpha=0.6)),
        ([0.6, 1.1], "none", Projection("eucm", alpha=0.6, beta=1.1)),
    ],
)
def test_kalibrs_wide_angle_models_are_read_in_its_order(tmp_path, parameters, lens, expected):
    camera = read_calibration(with_lens(tmp_path, expected.model, parameters, lens)).rig.cameras[0]
    assert (camera.projection, camera.intrinsics.tolist()) == (expected, [400, 401, 370, 240])
    assert camera.distortion.any() == (lens == "radtan")


@pytest.mark.parametrize(
    ("model", "parameters", "lens", "reason"),
    [
        ("omni", [1.7], "equidistant", "'omni' takes .*radtan, none"),
        ("ds", [-0.2, 0.6], "radtan", "'ds' takes none"),
        ("ds", [0.6, -0.2], "none", "alpha is -0.2"),
        ("ds", [-1, 0.6], "none", "xi is -1"),
        ("eucm", [0.6, 0], "none", "beta is 0"),
    ],
)
def test_an_impossible_wide_angle_model_is_refused(tmp_path, model, parameters, lens, reason):
    with pytest.raises(InputError, match=reason):
        read_calibration(with_lens(tmp_path, model, parameters, lens))


@pytest.mark.parametrize(
    ("imu_file", "stated", "topic"),
    [
        ("", {}, ""),
        ("imu0: {rostopic: /imu, accelerometers: {M: [1]}, gyroscope_range: 2000}", {}, "/imu"),
        ("rostopic: /imu\nupdate_rate: 200", {}, "/imu"),
        ("imu0: {gyroscope_random_walk: 0.5}", {"gyroscope_random_walk": 0.5}, ""),
        ("accelerometer_random_walk: 0.5", {"accelerometer_random_walk": 0.5}, ""),
    ],
)
def test_imu_noise_that_is_left_out_has_its_default(tmp_path, imu_file, stated, topic):
    (tmp_path / "chain.yaml").write_text(EUROC_CALIBRATION.read_text().split("imu0:")[0])
    if imu_file:
        (tmp_path / "imu.yaml").write_text(imu_file)
    assert read_calibration(tmp_path).rig.imu_noise == replace(DEFAULT_IMU_NOISE, **stated)
    assert RigFiles.read(tmp_path).imu_topic == topic


def test_an_asl_folder_needs_no_imu_noise(brief):
    (brief / "mav0/imu0/sensor.yaml").write_text("sensor_type: imu")
    assert read_calibration(brief).rig.imu_noise == DEFAULT_IMU_NOISE


def test_the_imus_intrinsics_are_read_row_by_row(tmp_path):
    gain = [[1.02, 0, 0], [0.01, 0.98, 0], [0, 0, 1]]
    euroc_with(tmp_path, "imu0", accelerometer_gain=gain, accelerometer_bias=[0.1, 0, -0.2])
    rig = read_calibration(tmp_path).rig
    assert (rig.accel_gain.tolist(), rig.accel_bias_m_s2.tolist()) == (gain, [0.1, 0, -0.2])
    assert (rig.gyro_gain.tolist(), rig.readout_s) == (np.eye(3).tolist(), 0)


@pytest.mark.parametrize(
    ("sensor", "key", "value", "reason"),
    [
        ("cam0", "readout_time", 30, "must be 0 to 0.1 seconds"),
        ("cam0", "readout_time", -0.01, "must be 0 to 0.1 seconds"),
        ("imu0", "accelerometer_gain", (9.81 * np.eye(3)).tolist(), "identity by 8.81"),
        ("imu0", "gyroscope_gain", [1, 1, 1], "9 finite"),
        ("imu0", "accelerometer_bias", 0.1, "3 finite"),
    ],
)
def test_an_impossible_readout_time_or_imu_model_is_refused(tmp_path, sensor, key, value, reason):
    with pytest.raises(InputError, match=reason):
        read_calibration(euroc_with(tmp_path, sensor, **{key: value}))
