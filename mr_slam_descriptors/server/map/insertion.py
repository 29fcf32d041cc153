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
# This floor, in rad² and m², keeps the weight of an edge finite.
_LEAST_VARIANCES = np.array([1e-4, 1e-3]) ** 2
# The covariance of PnP leaves out the error that nearby landmarks share, so this is added to it.
_MAP_VARIANCES = np.array([0.002, 0.02]) ** 2
# The IMU's factor assumes a constant turn rate and acceleration, which a longer period belies.
_MAX_IMU_PERIOD_S = 10.0
# The IMU is left out where the odometry contradicts it by more than this, as after a knock.
_MAX_IMU_RESIDUAL_RAD = 0.03


def insert_keyframe(atlas: Atlas, incoming: IncomingKeyframe, stream: SessionStream) -> int:
    """Add the session's last keyframe at its predicted pose, and return its row.

    Each track joins the landmark that it follows, or else starts a new one.
    """
    session = atlas.sessions.rows[incoming.session]
    message = incoming.message
    features = incoming.features
    index = len(atlas.keyframes)
    parent = int(session["reference"])
    count = len(incoming.bearings)
    T_map_imu = renormalised(atlas.T_map_imu(incoming.session))
    row = atlas.keyframes.append()[0]
    row["session"] = incoming.session
    row["number"] = incoming.number
    row["stamp_ns"] = message.stamp_ns
    row["T_map_imu"] = T_map_imu
    row["T_odom_imu"] = message.T_odom_imu
    row["stereo"] = message.stereo
    row["depth_m"] = np.median(features.ranges_m) if count else _DEFAULT_DEPTH_M
    row["parent"], row["T_parent_imu"] = parent, session["T_reference_imu"]
    row["variances"] = np.maximum(session["variances"], _LEAST_VARIANCES)
    row["first_observation"] = len(atlas.observations)
    row["observations"] = count
    row["state"] = CHANGED
    if parent != NONE:
        before = atlas.keyframes.rows[parent]
        same_session = before["session"] == incoming.session
        row["by_odometry"] = same_session and before["number"] == incoming.number - 1
        if row["by_odometry"]:
            if message.imu and incoming.follows_on:
                _set_imu(before, row, message.imu)
            # The prediction had the map's scale, but the edge holds what was measured.
            row["T_parent_imu"] = inverse(before["T_odom_imu"]) @ message.T_odom_imu
    session["reference"] = index
    session["T_reference_imu"] = np.eye(4)
    session["variances"] = 0

    observations = atlas.observations.append(count)
    observations["keyframe"] = index
    observations["descriptor"] = features.descriptors
    observations["bearing"] = incoming.bearings
    observations["starts_track"] = ~stream.observed
    observations["range_m"] = features.ranges_m
    observations["range_error"] = features.range_errors
    landmarks = atlas.current(stream.landmarks)
    repeated = np.ones(count, bool)
    repeated[np.unique(landmarks, return_index=True)[1]] = False
    landmarks[repeated] = NONE  # two tracks cannot show one landmark
    atlas.attach(row["first_observation"] + np.arange(count), landmarks)
    stream.landmarks = observations["landmark"].astype(np.int64)
    stream.observed = np.ones(count, bool)
    return index


def record_redundant(
    atlas: Atlas, redundant: GrowingTable, stream: SessionStream, location: Location | None
) -> None:
    """Record the session's last keyframe as a pose relative to a map keyframe."""
    incoming = stream.recent[-1]
    session = atlas.sessions.rows[incoming.session]
    if location:
        session["reference"] = location.keyframe
        session["T_reference_imu"] = location.T_keyframe_imu
        tracked = location.tracked
        largest_variances = tracked.covariance.diagonal().reshape(2, 3).max(axis=1)
        session["variances"] = largest_variances + _MAP_VARIANCES
        stream.landmarks = np.where(tracked.landmarks != NONE, tracked.landmarks, stream.landmarks)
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
    step = row["T_parent_imu"]
    integrated = pose(exp_so3(imu.turn_rad), imu.position_m)
    agrees = angle_rad(inverse(integrated) @ step) < _MAX_IMU_RESIDUAL_RAD
    if not (0 < period_s < _MAX_IMU_PERIOD_S and agrees):
        return
    # These velocities are in the frame of the earlier keyframe.
    v_gravity = -GRAVITY_M_S2 * period_s * before["T_odom_imu"][2, :3]
    v_start = (step[:3, 3] - imu.position_m) / period_s - v_gravity / 2
    row["v_imu"] = (v_start + imu.velocity_m_s + v_gravity) @ step[:3, :3]
    if not before["imu"]["period_s"]:
        before["v_imu"], before["bias"] = v_start, imu.bias
    row["bias"] = before["bias"]
    stored = row["imu"]
    stored["period_s"] = period_s
    stored["motion"] = (imu.turn_rad, imu.velocity_m_s, imu.position_m)
    stored["bias"], stored["noise"] = imu.bias, imu.noise
