"""Records to bytes and back, as docs/wire-format.md specifies. Decoding trusts nothing."""

import struct
import zlib
from dataclasses import astuple

import numpy as np

from mr_slam_descriptors.geometry import from_row, to_row
from mr_slam_descriptors.protocol.records import (
    DESCRIPTOR_BYTES,
    MAX_TRACKS,
    ROBOT_NAME,
    Correction,
    Keyframe,
    Tally,
    Uplink,
)

VERSION = 1
MAX_BYTES = 65_536

_MAGIC = b"MR"
_KEYFRAME, _FAREWELL, _CORRECTION = 1, 2, 3
_ENVELOPE = struct.Struct("<2sBB")
_CHECKSUM = struct.Struct("<I")
_UPLINK = struct.Struct("<IIIQIffB")
_KEYFRAME_HEAD = struct.Struct("<q7f7fH")
_CORRECTION_BODY = struct.Struct("<III7f")
_TRACK = np.dtype(
    [
        ("id_step", "<u4"),
        ("azimuth", "<i2"),
        ("elevation", "<i2"),
        ("range", "<u2"),
        ("range_error", "u1"),
        ("described", "u1"),
    ]
)
_ANGLE_STEP_RAD = 2e-4  # a tenth of a pixel on EuRoC's cameras
_NEAREST_M, _RANGE_STEP, _MAX_RANGE_CODE = 0.01, 1.005, 2400  # ranges are logarithmic, to 1.6 km
_LEAST_ERROR, _ERROR_STEP, _MAX_ERROR_CODE = 0.005, 1.5, 13
_MAX_POSITION_M = 1e6


class ProtocolError(Exception):
    """Bytes that are not a message of this version."""


def encode(record: Uplink | Correction) -> bytes:
    if isinstance(record, Correction):
        numbers = (record.session, record.received, record.map_id, *to_row(record.T_map_odom))
        return _seal(_CORRECTION, _CORRECTION_BODY.pack(*numbers))
    ids = (record.session, record.sequence, record.oldest_held, record.model)
    head = _UPLINK.pack(*ids, *astuple(record.tally), len(record.robot)) + record.robot.encode()
    if record.keyframe is None:
        return _seal(_FAREWELL, head)
    return _seal(_KEYFRAME, head + _pack_keyframe(record.keyframe))


def decode(data: bytes) -> Uplink | Correction:
    try:
        kind, body = _unseal(data)
        if kind == _CORRECTION:
            session, received, map_id, *row = _CORRECTION_BODY.unpack(body)
            return Correction(session, received, map_id, _pose(row))
        return _unpack_uplink(kind, body)
    except (struct.error, zlib.error) as error:
        raise ProtocolError(f"the message is malformed ({error})") from error


def _seal(kind: int, body: bytes) -> bytes:
    message = _ENVELOPE.pack(_MAGIC, VERSION, kind) + body
    return message + _CHECKSUM.pack(zlib.crc32(message))


def _unseal(data: bytes) -> tuple[int, bytes]:
    _require(len(data) <= MAX_BYTES, f"the message is over the limit of {MAX_BYTES} bytes")
    magic, version, kind = _ENVELOPE.unpack_from(data)
    _require(magic == _MAGIC, "the bytes are not an mr-slam message")
    _require(version == VERSION, f"the message is of version {version}; this side reads {VERSION}")
    message, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    _require(_CHECKSUM.pack(zlib.crc32(message)) == checksum, "the checksum does not match")
    _require(kind in (_KEYFRAME, _FAREWELL, _CORRECTION), "the message is of an unknown kind")
    return kind, message[_ENVELOPE.size :]


def _unpack_uplink(kind: int, body: bytes) -> Uplink:
    session, sequence, oldest_held, model, frames, duration_s, cpu_ms, length = _UPLINK.unpack_from(
        body
    )
    end = _UPLINK.size + length
    robot = body[_UPLINK.size : end].decode("latin-1")
    _require(end <= len(body) and bool(ROBOT_NAME.fullmatch(robot)), "the robot's name is illegal")
    _require(oldest_held <= sequence < 2**32 - 1, "the sequence is out of range")
    _require(0 <= duration_s < np.inf and 0 <= cpu_ms < np.inf, "the tally is out of range")
    keyframe = _unpack_keyframe(body[end:]) if kind == _KEYFRAME else None
    tally = Tally(frames, duration_s, cpu_ms)
    return Uplink(robot, session, sequence, oldest_held, model, tally, keyframe)


def _pack_keyframe(keyframe: Keyframe) -> bytes:
    x, y, z = keyframe.bearings.T
    tracks = np.empty(len(x), _TRACK)
    tracks["id_step"] = np.diff(keyframe.track_ids, prepend=0)
    tracks["azimuth"] = np.rint(np.arctan2(x, z) / _ANGLE_STEP_RAD)
    tracks["elevation"] = np.rint(np.arctan2(y, np.hypot(x, z)) / _ANGLE_STEP_RAD)
    tracks["range"] = _log_code(keyframe.ranges_m / _NEAREST_M, _RANGE_STEP, _MAX_RANGE_CODE)
    errors = keyframe.range_errors / _LEAST_ERROR
    tracks["range_error"] = _log_code(errors, _ERROR_STEP, _MAX_ERROR_CODE)
    tracks["described"] = keyframe.described
    # Bytes of equal significance go together, where deflate finds them alike.
    planes = tracks.view(np.uint8).reshape(-1, _TRACK.itemsize).T
    packer = zlib.compressobj(9, wbits=-15)
    packed = packer.compress(planes.tobytes()) + packer.flush()
    poses = (*to_row(keyframe.T_odom_imu), *to_row(keyframe.T_imu_cam))
    head = _KEYFRAME_HEAD.pack(keyframe.stamp_ns, *poses, len(tracks))
    return head + packed + keyframe.descriptors.tobytes()


def _unpack_keyframe(body: bytes) -> Keyframe:
    stamp_ns, *rows, count = _KEYFRAME_HEAD.unpack_from(body)
    _require(stamp_ns >= 0, "the stamp is negative")
    _require(count <= MAX_TRACKS, f"the keyframe is over the limit of {MAX_TRACKS} tracks")
    unpacker, size = zlib.decompressobj(wbits=-15), count * _TRACK.itemsize
    planes = unpacker.decompress(body[_KEYFRAME_HEAD.size :], size + 1)
    _require(unpacker.eof and len(planes) == size, "the tracks do not match their count")
    by_track = np.frombuffer(planes, np.uint8).reshape(_TRACK.itemsize, count).T
    tracks = np.frombuffer(by_track.tobytes(), _TRACK)
    described = tracks["described"] > 0
    _require(
        tracks["id_step"][1:].all()
        and (tracks["range"] <= _MAX_RANGE_CODE).all()
        and (tracks["range_error"] <= _MAX_ERROR_CODE).all(),
        "a track is out of range",
    )
    codes = np.frombuffer(unpacker.unused_data, np.uint8)
    _require(len(codes) == described.sum() * DESCRIPTOR_BYTES, "the descriptors do not add up")
    azimuth, elevation = tracks["azimuth"] * _ANGLE_STEP_RAD, tracks["elevation"] * _ANGLE_STEP_RAD
    level = np.cos(elevation)
    return Keyframe(
        stamp_ns,
        _pose(rows[:7]),
        _pose(rows[7:]),
        np.cumsum(tracks["id_step"], dtype=np.int64),
        np.column_stack([level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)]),
        _NEAREST_M * _RANGE_STEP ** tracks["range"].astype(float),
        _LEAST_ERROR * _ERROR_STEP ** tracks["range_error"].astype(float),
        described,
        codes.reshape(-1, DESCRIPTOR_BYTES),
    )


def _log_code(ratios: np.ndarray, step: float, most: int) -> np.ndarray:
    return np.minimum(np.rint(np.log(np.maximum(ratios, 1)) / np.log(step)), most)


def _pose(numbers: list[float]) -> np.ndarray:
    row = np.array(numbers)
    sound = np.abs(row).max() < _MAX_POSITION_M and abs(np.linalg.norm(row[3:]) - 1) < 1e-3
    _require(sound, "a pose is out of range")
    return from_row(row)


def _require(condition: bool | np.bool_, complaint: str) -> None:
    if not condition:
        raise ProtocolError(complaint)
