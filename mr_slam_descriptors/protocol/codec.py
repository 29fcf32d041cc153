"""Records to bytes and back, as docs/wire-format.md specifies. Decoding trusts nothing."""

import struct
import zlib
from collections import Counter

import numpy as np

from mr_slam_descriptors.numerics.geometry import from_row, to_row
from mr_slam_descriptors.protocol.bits import BitReader, BitWriter, ProtocolError, require
from mr_slam_descriptors.protocol.faults import Fault
from mr_slam_descriptors.protocol.keyframe_bits import read_keyframe, write_keyframe
from mr_slam_descriptors.protocol.records import ROBOT_NAME, Correction, Statistics, Uplink

VERSION = 3
MAX_BYTES = 65_536

_MAGIC = b"MR"
_KEYFRAME, _END_OF_STREAM, _CORRECTION = 1, 2, 3
_ENVELOPE = struct.Struct("<2sBB")
_CHECKSUM = struct.Struct("<I")
_UPLINK = struct.Struct("<IHIIQIf3eB")
_STAMP = struct.Struct("<q")
_CORRECTION_BODY = struct.Struct("<IHIII7f")
_MAX_POSITION_M, _MAX_CPU_MS, _MAX_STATISTICS = 1e7, 60_000.0, 2**40


def encode(record: Uplink | Correction) -> bytes:
    if isinstance(record, Correction):
        ids = record.boot_id, record.session, record.received, record.early, record.map_id
        return _seal(_CORRECTION, _CORRECTION_BODY.pack(*ids, *to_row(record.T_map_odom)))
    statistics, bits = record.statistics, BitWriter()
    ids = record.boot_id, record.session, record.sequence, record.oldest_held, record.model
    work = (
        statistics.frames,
        statistics.duration_s,
        *(min(ms, _MAX_CPU_MS) for ms in statistics.cpu_ms),
    )
    head = _UPLINK.pack(*ids, *work, len(record.robot)) + record.robot.encode()
    bits.integers(np.array(statistics.faults))
    if record.keyframe is None:
        return _seal(_END_OF_STREAM, head + bits.to_bytes())
    write_keyframe(record.keyframe, bits)
    return _seal(_KEYFRAME, head + _STAMP.pack(record.keyframe.stamp_ns) + bits.to_bytes())


def decode(data: bytes, spent_bits: Counter[str] | None = None) -> Uplink | Correction:
    """Adds to `spent_bits` what each kind of content in a keyframe took."""
    try:
        kind, body = _unseal(data)
        if kind == _CORRECTION:
            boot_id, session, received, early, map_id, *row = _CORRECTION_BODY.unpack(body)
            return Correction(boot_id, session, received, early, map_id, _pose(row))
        return _unpack_uplink(kind, body, Counter() if spent_bits is None else spent_bits)
    except struct.error as error:
        raise ProtocolError("the message has the wrong length") from error


def _seal(kind: int, body: bytes) -> bytes:
    message = _ENVELOPE.pack(_MAGIC, VERSION, kind) + body
    return message + _CHECKSUM.pack(zlib.crc32(message))


def _unseal(data: bytes) -> tuple[int, bytes]:
    require(len(data) <= MAX_BYTES, f"the message is over the limit of {MAX_BYTES} bytes")
    magic, version, kind = _ENVELOPE.unpack_from(data)
    require(magic == _MAGIC, "the bytes are not an mr-slam message")
    require(version == VERSION, f"the message is of version {version}; this side reads {VERSION}")
    message, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    require(_CHECKSUM.pack(zlib.crc32(message)) == checksum, "the checksum does not match")
    require(kind in (_KEYFRAME, _END_OF_STREAM, _CORRECTION), "the message is of an unknown kind")
    return kind, message[_ENVELOPE.size :]


def _unpack_uplink(kind: int, body: bytes, spent_bits: Counter[str]) -> Uplink:
    boot_id, session, sequence, oldest_held, model, frames, duration_s, *cpu_ms, length = (
        _UPLINK.unpack_from(body)
    )
    end = _UPLINK.size + length
    robot = body[_UPLINK.size : end].decode("latin-1")
    require(end <= len(body) and bool(ROBOT_NAME.fullmatch(robot)), "the robot's name is illegal")
    require(oldest_held <= sequence < 2**32 - 1, "the sequence is out of range")
    bits = BitReader(body[end + _STAMP.size * (kind == _KEYFRAME) :])
    faults = bits.integers(len(Fault)).tolist()
    sound = all(0 <= number <= _MAX_STATISTICS for number in (duration_s, *cpu_ms, *faults))
    require(sound, "the statistics is out of range")
    keyframe = None
    if kind == _KEYFRAME:
        (stamp_ns,) = _STAMP.unpack_from(body, end)
        require(stamp_ns >= 0, "the stamp is negative")
        keyframe = read_keyframe(stamp_ns, bits, spent_bits)
    bits.finish()
    statistics = Statistics(frames, duration_s, tuple(cpu_ms), tuple(faults))
    return Uplink(robot, boot_id, session, model, statistics, keyframe, sequence, oldest_held)


def _pose(numbers: list[float]) -> np.ndarray:
    row = np.array(numbers)
    sound = np.abs(row).max() < _MAX_POSITION_M and abs(np.linalg.norm(row[3:]) - 1) < 1e-3
    require(sound, "a pose is out of range")
    return from_row(row)
