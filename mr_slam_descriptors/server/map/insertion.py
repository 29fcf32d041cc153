"""Adds a keyframe to the map: with its observations, or if it is redundant only as a pose."""

import numpy as np

from mr_slam_descriptors.numerics.geometry import (
    GRAVITY_M_S2,
    angle_rad,
    inverse,
    pose,
    renormalised,
)
from mr_slam_descriptors.numerics.rotations import exp_so3
from mr_slam_descriptors.protocol.records import ImuPreintegration
from mr_slam_descriptors.server.loops.localisation import Location
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.stream import IncomingKeyframe, SessionStream
from mr_slam_descriptors.server.map.tables import CHANGED, NONE, GrowingTable

_DEFAULT_DEPTH_M = 3.0  # of a keyframe without tracks
_LEAST_VARIANCES = np.array([1e-4, 1e-3]) ** 2
_MAP_VARIANCES = (
    np.array([0.002, 0.02]) ** 2
)  # of the landmarks that a keyframe was tracked against
_MAX_IMU_PERIOD_S = 10.0
# The IMU is left out where the odometry contradicts it by more than this, as after a knock.
_MAX_IMU_RESIDUAL_RAD = 0.03


def insert_keyframe(atlas: Atlas, incoming: IncomingKeyframe, stream: SessionStream) -> int:
    """Add the session's last keyframe at its predicted pose, and return its row.

    Each track joins the landmark that it follows, or else starts a new one.
    """
    session, message, features = (
        atlas.sessions.rows[incoming.session],
        incoming.message,
        incoming.features,
    )
    index, parent, count = len(atlas.keyframes), int(session["reference"]), len(incoming.bearings)
    T_map_imu = renormalised(atlas.T_map_imu(incoming.session))
    row = atlas.keyframes.append()[0]
    row["session"], row["number"], row["stamp_ns"] = (
        incoming.session,
        incoming.number,
        message.stamp_ns,
    )
    row["T_map_imu"], row["T_odom_imu"], row["stereo"] = (
        T_map_imu,
        message.T_odom_imu,
        message.stereo,
    )
    row["depth_m"] = np.median(features.ranges_m) if count else _DEFAULT_DEPTH_M
    row["parent"], row["T_parent_imu"] = parent, session["T_reference_imu"]
    row["variances"] = np.maximum(session["variances"], _LEAST_VARIANCES)
    row["first_observation"], row["observations"], row["state"] = (
        len(atlas.observations),
        count,
        CHANGED,
    )
    if parent != NONE:
        before = atlas.keyframes.rows[parent]
        row["by_odometry"] = (before["session"], before["number"]) == (
            incoming.session,
            incoming.number - 1,
        )
        if row["by_odometry"] and message.imu and incoming.follows_on:
            _set_imu(before, row, message.imu)
    session["reference"], session["T_reference_imu"], session["variances"] = index, np.eye(4), 0

    observations = atlas.observations.append(count)
    observations["keyframe"], observations["descriptor"] = index, features.descriptors
    observations["bearing"], observations["starts_track"] = incoming.bearings, ~stream.observed
    observations["range_m"], observations["range_error"] = features.ranges_m, features.range_errors
    landmarks = atlas.current(stream.landmarks)
    repeated = np.ones(count, bool)
    repeated[np.unique(landmarks, return_index=True)[1]] = False
    landmarks[repeated] = NONE  # two tracks cannot show one landmark
    atlas.attach(row["first_observation"] + np.arange(count), landmarks)
    stream.landmarks, stream.observed = (
        observations["landmark"].astype(np.int64),
        np.ones(count, bool),
    )
    return index


def record_redundant(
    atlas: Atlas, redundant: GrowingTable, stream: SessionStream, location: Location | None
) -> None:
    """Record the session's last keyframe as a pose relative to a map keyframe."""
    incoming = stream.recent[-1]
    session = atlas.sessions.rows[incoming.session]
    if location:
        session["reference"], session["T_reference_imu"] = (
            location.keyframe,
            location.T_keyframe_imu,
        )
        session["variances"] = (
            location.tracked.covariance.diagonal().reshape(2, 3).max(axis=1) + _MAP_VARIANCES
        )
        stream.landmarks = np.where(
            location.tracked.landmarks != NONE, location.tracked.landmarks, stream.landmarks
        )
    poses = session["T_reference_imu"][:3], session["T_odom_imu"][:3]
    redundant.append()[0] = (
        incoming.session,
        incoming.message.stamp_ns,
        session["reference"],
        *poses,
    )


def _set_imu(before: np.void, row: np.void, imu: ImuPreintegration) -> None:
    """Store the preintegration, with the velocities that make it agree with the odometry."""
    period_s = (int(row["stamp_ns"]) - int(before["stamp_ns"])) * 1e-9
    step, integrated = row["T_parent_imu"], pose(exp_so3(imu.turn_rad), imu.position_m)
    if not (
        0 < period_s < _MAX_IMU_PERIOD_S
        and angle_rad(inverse(integrated) @ step) < _MAX_IMU_RESIDUAL_RAD
    ):
        return
    fall = -GRAVITY_M_S2 * period_s * before["T_odom_imu"][2, :3]
    v_start = (step[:3, 3] - imu.position_m) / period_s - fall / 2
    row["v_imu"] = (v_start + imu.velocity_m_s + fall) @ step[:3, :3]
    if not before["imu"]["period_s"]:
        before["v_imu"], before["bias"] = v_start, imu.bias
    row["bias"] = before["bias"]
    stored = row["imu"]
    stored["period_s"], stored["motion"] = (
        period_s,
        (imu.turn_rad, imu.velocity_m_s, imu.position_m),
    )
    stored["bias"], stored["noise"] = imu.bias, imu.noise
