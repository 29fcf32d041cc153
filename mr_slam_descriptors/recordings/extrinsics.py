"""Reads and checks the sensors' poses in a rig's calibration files."""

import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import inverse, pose
from mr_slam_descriptors.recordings.documents import Section

_MAX_LEVER_ARM_M = 10.0  # this catches a wrong unit, and is wider than any usual rig needs
# These allow for a matrix that was typed with only two or three decimals.
_ORTHONORMAL_TOLERANCE, _SAME_POSE_TOLERANCE = 1e-2, 1e-3


def extrinsics_to_base(sections: list[Section], imu: Section) -> list[np.ndarray]:
    """Return T_base_cam of each camera, for a robot that has its own odometry.

    One camera's T_base_cam also places the other, through their extrinsics to the IMU.
    """
    on_base = [section for section in sections if "T_base_cam" in section]
    if len(on_base) == len(sections):
        return [read_pose(section, "T_base_cam") for section in sections]
    if on_base:
        T_base_imu = read_pose(on_base[0], "T_base_cam") @ inverse(
            extrinsics_to_imu(on_base[0], imu)
        )
        return [T_base_imu @ extrinsics_to_imu(section, imu) for section in sections]
    if "T_base_imu" in imu:
        return [
            read_pose(imu, "T_base_imu") @ extrinsics_to_imu(section, imu) for section in sections
        ]
    if all("T_BS" in section for section in sections):
        return [read_pose(section.section("T_BS"), "data") for section in sections]
    raise sections[0].error(
        "the camera's pose on the body that the odometry follows is missing: add T_base_cam, or "
        "add T_base_imu to imu0"
    )


def extrinsics_to_imu(section: Section, imu: Section) -> np.ndarray:
    """Return T_imu_cam, from whichever of T_BS, T_imu_cam and T_cam_imu are given."""
    stated = []
    if "T_BS" in section:
        T_imu_body = inverse(read_pose(imu.section("T_BS"), "data")) if "T_BS" in imu else np.eye(4)
        stated.append(T_imu_body @ read_pose(section.section("T_BS"), "data"))
    if "T_imu_cam" in section:
        stated.append(read_pose(section, "T_imu_cam"))
    if "T_cam_imu" in section:
        stated.append(inverse(read_pose(section, "T_cam_imu")))
    if not stated:
        raise section.error("the camera's pose on the IMU is missing: T_BS, T_cam_imu or T_imu_cam")
    if not np.allclose(stated, stated[0], atol=_SAME_POSE_TOLERANCE):
        raise section.error("its T_BS, T_cam_imu or T_imu_cam contradict each other; keep only one")
    return stated[0]


def read_pose(section: Section, key: str) -> np.ndarray:
    """Read a rigid 4x4 transform, and make its rotation exactly orthonormal."""
    T = section.numbers(key, 16).reshape(4, 4)
    R = T[:3, :3]
    rigid = np.allclose(R @ R.T, np.eye(3), atol=_ORTHONORMAL_TOLERANCE) and np.allclose(
        T[3], [0, 0, 0, 1]
    )
    if not rigid or np.linalg.det(R) < 0:
        raise section.error(f"'{key}' is not a rotation and translation, written row by row")
    lever_arm_m = np.linalg.norm(T[:3, 3])
    if lever_arm_m > _MAX_LEVER_ARM_M:
        raise section.error(f"'{key}' reaches {lever_arm_m:.0f} m; is its position in metres?")
    return pose(Rotation.from_matrix(R).as_matrix(), T[:3, 3])
