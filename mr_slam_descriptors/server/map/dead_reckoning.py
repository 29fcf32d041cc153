"""Carries a session's pose forward by its odometry, and says how uncertain that makes it."""

import numpy as np

from mr_slam_descriptors.numerics.geometry import angle_rad, inverse, level_alignment
from mr_slam_descriptors.protocol.records import Keyframe
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.stream import IncomingKeyframe
from mr_slam_descriptors.server.map.tables import NONE

# The standard deviations of one usual step of our odometry, chosen on the EuRoC clips.
_STEP_NOISE_RAD, _STEP_NOISE_M, _STEP_NOISE_PER_M = 0.001, 0.003, 0.015
_USUAL_PERIOD_S = 0.4  # the default keyframe period; a longer step has more variance
# A robot's own odometry is of unknown quality, so it starts with this many times our noise in
# rotation and in position. Bundle adjustment may then lower that.
_EXTERNAL_NOISE_SCALES = np.array([5.0, 2.0])
# Our odometry starts again at its last pose, though the robot may have turned and moved this fast.
_BLIND_RATES = np.array([0.3, 1.0])  # rad/s, m/s
# After a longer gap the robot could be anywhere, so its new session starts a map of its own.
_MAX_BLIND_S = 10.0
# At constant speed, the scale of one camera's odometry can drift by a third within seconds. So it
# is measured on the last few keyframes, if they have moved far enough.
_SCALE_KEYFRAMES, _LEAST_SCALE_BASE_M, _SCALE_RANGE = 4, 0.3, (0.5, 2.0)
_RESET_DEVIATIONS = 3.0  # a larger step between two sessions means that the odometry was reset


def start_session(atlas: Atlas, previous: int, first: Keyframe, duration_s: float) -> int:
    """Add a session for its `first` keyframe, at this running time of its robot.

    If it follows a `previous` session of the same boot, it starts where that one ended.
    """
    session, T_odom_imu = len(atlas.sessions), first.T_odom_imu
    row = atlas.sessions.append()[0]
    row["map"], row["reference"], row["T_reference_imu"] = session, NONE, T_odom_imu
    row["T_odom_imu"] = T_odom_imu
    row["accelerometer_noise_scale"] = row["odometry_noise_scale"] = row["scale"] = 1
    if previous == NONE:
        return session
    before = atlas.sessions.rows[previous]
    external = before["external"]
    # The running time leaves out a silence of the camera, and the stamps may have stepped back.
    between_stamps_s = (first.stamp_ns - int(before["last_stamp_ns"])) * 1e-9
    blind_s = max(duration_s - before["last_duration_s"], between_stamps_s, 1.0)
    deviations = blind_s * _BLIND_RATES
    step = inverse(before["T_odom_imu"]) @ T_odom_imu
    moved = np.array([angle_rad(step), np.linalg.norm(step[:3, 3])])
    back_at_origin = external and np.linalg.norm(T_odom_imu[:3, 3]) < moved[1] / 2
    if back_at_origin or (moved > _RESET_DEVIATIONS * deviations).any():
        # The odometry was reset, so assume that the robot has kept its position and its yaw.
        T_old_new = level_alignment(before["T_odom_imu"], T_odom_imu)
        step = inverse(before["T_odom_imu"]) @ T_old_new @ T_odom_imu
    # The new session has found gravity anew, so only yaw and position carry over.
    T_map_imu = level_alignment(atlas.T_map_imu(previous) @ step, T_odom_imu) @ T_odom_imu
    if blind_s > _MAX_BLIND_S:
        row["T_reference_imu"] = T_map_imu
        return session
    row["map"] = before["map"]
    row["reference"] = before["reference"]
    row["adrift"] = True
    row["T_reference_imu"] = inverse(atlas.keyframes["T_map_imu"][row["reference"]]) @ T_map_imu
    row["variances"] = before["variances"] + deviations**2
    merge = atlas.merges.append()
    merge["sessions"] = (previous, session)
    merge["keyframes"] = NONE
    merge["restart"] = True
    return session


def predict(atlas: Atlas, incoming: IncomingKeyframe, duration_s: float) -> None:
    """Advance the session's pose to a new keyframe. `duration_s` is the robot's running time."""
    row, message = atlas.sessions.rows[incoming.session], incoming.message
    if incoming.number:
        step = inverse(row["T_odom_imu"]) @ message.T_odom_imu
        # Without the IMU's preintegration, keyframes may have been left out before this one.
        if message.imu and incoming.follows_on:
            period_s = _USUAL_PERIOD_S
        else:
            period_s = (message.stamp_ns - int(row["last_stamp_ns"])) * 1e-9
        row["variances"] += odometry_variances(step, period_s, message.external)
        step[:3, 3] *= row["scale"]
        row["T_reference_imu"] = row["T_reference_imu"] @ step
    else:
        row["first_stamp_ns"] = message.stamp_ns
        row["T_imu_cam"] = message.T_imu_cam
        row["external"] = message.external
    row["keyframes"], row["T_odom_imu"] = incoming.number + 1, message.T_odom_imu
    row["last_stamp_ns"], row["last_duration_s"] = message.stamp_ns, duration_s


def update_scale(atlas: Atlas, window: np.ndarray) -> None:
    """Measure a session's scale on some consecutive keyframes that have just been adjusted."""
    rows = atlas.keyframes.rows[window[-_SCALE_KEYFRAMES:]]
    map_m, odometry_m = (
        np.linalg.norm(np.diff(rows[name][:, :3, 3], axis=0), axis=1).sum()
        for name in ("T_map_imu", "T_odom_imu")
    )
    if odometry_m > _LEAST_SCALE_BASE_M:
        atlas.sessions["scale"][rows["session"][0]] = np.clip(map_m / odometry_m, *_SCALE_RANGE)


def odometry_variances(step: np.ndarray, period_s: float, external: bool) -> np.ndarray:
    """Return the variances of a step of the odometry, in rad² and m²."""
    length_m = np.linalg.norm(step[:3, 3])
    variances = np.array([_STEP_NOISE_RAD, _STEP_NOISE_M + _STEP_NOISE_PER_M * length_m]) ** 2
    if external:
        variances *= _EXTERNAL_NOISE_SCALES**2
    return variances * min(max(period_s / _USUAL_PERIOD_S, 1), 1e4)
