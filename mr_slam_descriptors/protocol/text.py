"""Prints a message as one readable line, for `mr-slam echo`."""

import numpy as np

from mr_slam_descriptors.numerics.geometry import to_row
from mr_slam_descriptors.protocol.bits import ProtocolError
from mr_slam_descriptors.protocol.codec import decode
from mr_slam_descriptors.protocol.records import Correction


def describe(data: bytes) -> str:
    """Return a line that sums up a message, or says why it cannot be decoded."""
    try:
        record = decode(data)
    except ProtocolError as error:
        return f"{len(data)} B unreadable: {error}"
    if isinstance(record, Correction):
        return (
            f"{len(data)} B correction run={record.boot_id:08x} session={record.session} "
            f"received={record.received} map={record.map_id} T_map_odom={_pose(record.T_map_odom)}"
        )
    ids = f"robot={record.robot} run={record.boot_id:08x} session={record.session} "
    ids += f"sequence={record.sequence}"
    if (keyframe := record.keyframe) is None:
        return f"{len(data)} B end-of-stream {ids} frames={record.statistics.frames}"
    tracks = keyframe.tracks
    return (
        f"{len(data)} B keyframe {ids} model={record.model:016x} stamp_ns={keyframe.stamp_ns} "
        f"followed={len(tracks.residuals)} new={len(tracks.new)} "
        f"descriptors={len(tracks.descriptors)} "
        f"T_odom_imu={_pose(keyframe.T_odom_imu)}"
    )


def _pose(T: np.ndarray) -> str:
    return "[" + " ".join(f"{number:.3f}" for number in to_row(T)) + "]"
