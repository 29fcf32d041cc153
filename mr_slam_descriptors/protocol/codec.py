"""Encodes records as docs/wire-format.md specifies, and decodes them with every value checked."""

import struct
import zlib
from collections import Counter

import numpy as np

from mr_slam_descriptors.numerics.geometry import from_row, to_row
from mr_slam_descriptors.protocol.bits import BitReader, BitWriter, ProtocolError, require
from mr_slam_descriptors.protocol.keyframe_bits import read_keyframe, write_keyframe
from mr_slam_descriptors.protocol.records import ROBOT_NAME, Correction, Statistics, Uplink

VERSION = 4
_CORRECTION_VERSION = 3  # a message names the version in which its kind last changed
MAX_BYTES = 65_536

# Saved maps hold messages of every version that was released, so each stays readable, with the
# fault counters that it had.
_FAULTS: dict[int, tuple[str, ...]] = {
    3: (
        "damaged_messages",
        "missing_frames",
        "stray_stamps",
        "impossible_samples",
        "uncovered_frames",
        "unpaired_frames",
        "thinned_keyframes",
        "refused_corrections",
    ),
}
_FAULTS[4] = (
    *_FAULTS[3],
    "blind_frames",
    "contradicted_frames",
    "unscaled_frames",
    "interrupted_frames",
)

_MAGIC = b"MR"
_KEYFRAME, _END_OF_STREAM, _CORRECTION = 1, 2, 3
_ENVELOPE = struct.Struct("<2sBB")
_CHECKSUM = struct.Struct("<I")
_UPLINK = struct.Struct("<IHIIQIf3eB")
_STAMP = struct.Struct("<q")
_CORRECTION_BODY = struct.Struct("<IHIII7f")
# These limits are far beyond real use. They keep what is computed from a message finite.
_MAX_POSITION_M, _MAX_STATISTICS = 1e7, 2**40
_MAX_CPU_MS = 60_000.0  # it must fit a 16-bit float


def encode(record: Uplink | Correction) -> bytes:
    """Return the bytes of a message, including its envelope and checksum."""
    if isinstance(record, Correction):
        return _wrap(_CORRECTION, _pack_correction(record))
    header, bits = _pack_uplink_header(record), BitWriter()
    bits.integers(np.array([record.statistics.faults.get(name, 0) for name in _FAULTS[VERSION]]))
    if record.keyframe is None:
        return _wrap(_END_OF_STREAM, header + bits.to_bytes())
    write_keyframe(record.keyframe, bits)
    return _wrap(_KEYFRAME, header + _STAMP.pack(record.keyframe.stamp_ns) + bits.to_bytes())


def decode(data: bytes, spent_bits: Counter[str] | None = None) -> Uplink | Correction:
    """Return the record in a message, or raise `ProtocolError`.

    The number of bits that each kind of a keyframe's content took is added to `spent_bits`.
    """
    try:
        version, kind, body = _unwrap(data)
        if kind == _CORRECTION:
            boot_id, session, received, early, map_id, *row = _CORRECTION_BODY.unpack(body)
            return Correction(boot_id, session, received, early, map_id, _pose(row))
        return _unpack_uplink(version, kind, body, Counter() if spent_bits is None else spent_bits)
    except struct.error as error:
        raise ProtocolError("the message has the wrong length") from error


def _wrap(kind: int, body: bytes) -> bytes:
    """Put the envelope before a body, and the checksum after it."""
    version = _CORRECTION_VERSION if kind == _CORRECTION else VERSION
    message = _ENVELOPE.pack(_MAGIC, version, kind) + body
    return message + _CHECKSUM.pack(zlib.crc32(message))


def _unwrap(data: bytes) -> tuple[int, int, bytes]:
    """Check a message's envelope and checksum, and return its version, kind and body."""
    require(len(data) <= MAX_BYTES, f"the message is over the limit of {MAX_BYTES} bytes")
    magic, version, kind = _ENVELOPE.unpack_from(data)
    require(magic == _MAGIC, "the bytes are not an mr-slam message")
    require(version in _FAULTS, f"the message is of version {version}; this side reads {VERSION}")
    message, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    require(_CHECKSUM.pack(zlib.crc32(message)) == checksum, "the checksum does not match")
    require(kind in (_KEYFRAME, _END_OF_STREAM, _CORRECTION), "the message is of an unknown kind")
    return version, kind, message[_ENVELOPE.size :]


def _pack_correction(correction: Correction) -> bytes:
    return _CORRECTION_BODY.pack(
        correction.boot_id,
        correction.session,
        correction.received,
        correction.early,
        correction.map_id,
        *to_row(correction.T_map_odom),
    )


def _pack_uplink_header(message: Uplink) -> bytes:
    cpu_ms = [min(each, _MAX_CPU_MS) for each in message.statistics.cpu_ms]
    fixed_part = _UPLINK.pack(
        message.boot_id,
        message.session,
        message.sequence,
        message.oldest_held,
        message.model,
        message.statistics.frames,
        message.statistics.duration_s,
        *cpu_ms,
        len(message.robot),
    )
    return fixed_part + message.robot.encode()


def _unpack_uplink(version: int, kind: int, body: bytes, spent_bits: Counter[str]) -> Uplink:
    fields = _UPLINK.unpack_from(body)
    boot_id, session, sequence, oldest_held, model = fields[:5]
    frames, duration_s, *cpu_ms, name_length = fields[5:]
    end = _UPLINK.size + name_length
    robot = body[_UPLINK.size : end].decode("latin-1")
    require(end <= len(body) and bool(ROBOT_NAME.fullmatch(robot)), "the robot's name is illegal")
    require(oldest_held <= sequence < 2**32 - 1, "the sequence is out of range")
    bits_start = end + _STAMP.size if kind == _KEYFRAME else end
    bits = BitReader(body[bits_start:])
    faults = bits.integers(len(_FAULTS[version])).tolist()
    in_range = all(0 <= number <= _MAX_STATISTICS for number in (duration_s, *cpu_ms, *faults))
    require(in_range, "the statistics are out of range")
    keyframe = None
    if kind == _KEYFRAME:
        (stamp_ns,) = _STAMP.unpack_from(body, end)
        require(stamp_ns >= 0, "the stamp is negative")
        keyframe = read_keyframe(stamp_ns, bits, spent_bits)
    bits.finish()
    counts = {name: count for name, count in zip(_FAULTS[version], faults, strict=True) if count}
    statistics = Statistics(frames, duration_s, tuple(cpu_ms), counts)
    return Uplink(robot, boot_id, session, model, statistics, keyframe, sequence, oldest_held)


def _pose(numbers: list[float]) -> np.ndarray:
    row = np.array(numbers)
    in_range = np.abs(row).max() < _MAX_POSITION_M and abs(np.linalg.norm(row[3:]) - 1) < 1e-3
    require(in_range, "a pose is out of range")
    return from_row(row)
