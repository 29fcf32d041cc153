"""Encodes and decodes the body of a keyframe message, as docs/wire-format.md specifies."""

from collections import Counter

import numpy as np

from mr_slam_descriptors.numerics.geometry import from_vector, to_vector
from mr_slam_descriptors.protocol.bits import BitReader, BitWriter, require
from mr_slam_descriptors.protocol.records import (
    DESCRIPTOR_BITS,
    MAX_TRACKS,
    PLACE_CODE_BYTES,
    ImuPreintegration,
    Keyframe,
    TrackChanges,
)

# These quantisation steps are part of the wire format.
_POSE_STEPS = np.repeat([2e-5, 1e-4], 3)  # a rotation vector in rad, a position in m
# These are for the fields of `ImuPreintegration`, whose noise is sent as its logarithm.
_MOTION_STEPS = np.repeat([2e-5, 2e-4, 1e-4], 3)
_BIAS_STEPS = np.repeat([2e-5, 5e-4], 3)
_LOG_NOISE_STEP = 0.1

# A message with a value of more steps than these is refused.
_MAX_POSE_STEPS, _MAX_IMU_STEPS, _MAX_NOISE_STEPS, _MAX_TRACK_STEPS = 10**10, 10**8, 250, 2**15


def write_keyframe(keyframe: Keyframe, bits: BitWriter) -> None:
    """Append all of a keyframe but its stamp to the stream."""
    for T in (keyframe.T_odom_imu, keyframe.T_imu_cam):
        bits.integers(_quantise(to_vector(T), _POSE_STEPS))
    has_imu, has_place_code = keyframe.imu is not None, bool(keyframe.place_code)
    bits.flags(np.array([keyframe.stereo, keyframe.external, has_imu, has_place_code]))
    bits.flags(np.unpackbits(np.frombuffer(keyframe.place_code, np.uint8)))
    if keyframe.imu is not None:
        _write_preintegration(keyframe.imu, bits)
    tracks = keyframe.tracks
    bits.integers(np.array([len(tracks.kept), len(tracks.new)]))
    bits.flags(tracks.kept)
    for column in tracks.residuals.T:
        bits.integers(column)
    _write_new_tracks(tracks.new, bits)
    bits.flags(tracks.redescribed)
    bits.flags(np.unpackbits(tracks.descriptors))


def read_keyframe(stamp_ns: int, bits: BitReader, spent_bits: Counter[str]) -> Keyframe:
    """Read a keyframe, and add to `spent_bits` how many bits each kind of content took."""
    charged = bits.position

    def charge(content: str) -> None:
        nonlocal charged
        spent_bits[content] += bits.position - charged
        charged = bits.position

    poses = [_read(bits, 6, _MAX_POSE_STEPS) * _POSE_STEPS for _ in range(2)]
    T_odom_imu, T_imu_cam = from_vector(np.array(poses))
    stereo, external, has_imu, has_place_code = bits.flags(4).tolist()
    charge("poses")
    place_code = np.packbits(bits.flags(8 * PLACE_CODE_BYTES)).tobytes() if has_place_code else b""
    charge("place_codes")
    imu = _read_preintegration(bits) if has_imu else None
    charge("imu")
    previous, new_count = bits.integers(2).tolist()
    reason = f"the keyframe is over the limit of {MAX_TRACKS} tracks"
    require(0 <= previous <= MAX_TRACKS and new_count >= 0, reason)
    kept = bits.flags(previous)
    continued = int(kept.sum())
    require(continued + new_count <= MAX_TRACKS, reason)
    residuals = np.column_stack([_read(bits, continued, _MAX_TRACK_STEPS) for _ in range(4)])
    charge("followed_tracks")
    new = _read_new_tracks(bits, new_count)
    charge("new_tracks")
    redescribed = bits.flags(continued)
    described = bits.flags((int(redescribed.sum()) + new_count) * DESCRIPTOR_BITS)
    descriptors = np.packbits(described.reshape(-1, DESCRIPTOR_BITS), axis=1)
    charge("descriptors")
    tracks = TrackChanges(kept, residuals, new, redescribed, descriptors)
    return Keyframe(stamp_ns, T_odom_imu, T_imu_cam, stereo, imu, tracks, external, place_code)


def _write_new_tracks(new: np.ndarray, bits: BitWriter) -> None:
    """Append the new tracks. They are sorted by azimuth, so its differences are small."""
    ranges, range_errors, azimuths, elevations = new.T
    for column in (ranges, range_errors, azimuths[:1], np.diff(azimuths), elevations):
        bits.integers(column)


def _read_new_tracks(bits: BitReader, count: int) -> np.ndarray:
    ranges = _read(bits, count, _MAX_TRACK_STEPS)
    range_errors = _read(bits, count, _MAX_TRACK_STEPS)
    first_azimuth = _read(bits, min(count, 1), _MAX_TRACK_STEPS)
    differences = _read(bits, max(count - 1, 0), _MAX_TRACK_STEPS)
    elevations = _read(bits, count, _MAX_TRACK_STEPS)
    azimuths = np.append(first_azimuth, differences).cumsum()
    return np.array([ranges, range_errors, azimuths, elevations]).T


def _write_preintegration(imu: ImuPreintegration, bits: BitWriter) -> None:
    motion = np.concatenate([imu.turn_rad, imu.velocity_m_s, imu.position_m])
    bits.integers(_quantise(motion, _MOTION_STEPS))
    bits.integers(_quantise(imu.bias, _BIAS_STEPS))
    noise = _quantise(np.log(imu.noise), _LOG_NOISE_STEP)
    bits.integers(noise.clip(-_MAX_NOISE_STEPS, _MAX_NOISE_STEPS))


def _read_preintegration(bits: BitReader) -> ImuPreintegration:
    turn, velocity, position = (_read(bits, 9, _MAX_IMU_STEPS) * _MOTION_STEPS).reshape(3, 3)
    bias = _read(bits, 6, _MAX_IMU_STEPS) * _BIAS_STEPS
    noise = np.exp(_read(bits, 4, _MAX_NOISE_STEPS) * _LOG_NOISE_STEP)
    return ImuPreintegration(turn, velocity, position, bias, noise)


def _quantise(numbers: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    return np.rint(numbers / steps).astype(np.int64)


def _read(bits: BitReader, count: int, limit: int) -> np.ndarray:
    """Read a column of integers, and refuse it if one is beyond the limit."""
    integers = bits.integers(count)
    require(np.abs(integers).max(initial=0) <= limit, "a number is out of range")
    return integers
