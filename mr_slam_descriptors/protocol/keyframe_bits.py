"""The body of a keyframe message, as docs/wire-format.md specifies."""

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

_POSE_STEPS = np.repeat([2e-5, 1e-4], 3)  # a rotation vector in rad, a position in m
# The fields of `ImuPreintegration`, of which the noise is logarithmic.
_MOTION_STEPS = np.repeat([2e-5, 2e-4, 1e-4], 3)
_BIAS_STEPS = np.repeat([2e-5, 5e-4], 3)
_LOG_NOISE_STEP = 0.1

_MAX_POSE_CODE, _MAX_IMU_CODE, _MAX_NOISE_CODE, _MAX_TRACK_CODE = 10**10, 10**8, 250, 2**15


def write_keyframe(keyframe: Keyframe, bits: BitWriter) -> None:
    for T in (keyframe.T_odom_imu, keyframe.T_imu_cam):
        bits.integers(_codes(to_vector(T), _POSE_STEPS))
    bits.flags(
        np.array(
            [keyframe.stereo, keyframe.external, bool(keyframe.imu), bool(keyframe.place_code)]
        )
    )
    bits.flags(np.unpackbits(np.frombuffer(keyframe.place_code, np.uint8)))
    if imu := keyframe.imu:
        bits.integers(_codes(np.r_[imu.turn_rad, imu.velocity_m_s, imu.position_m], _MOTION_STEPS))
        bits.integers(_codes(imu.bias, _BIAS_STEPS))
        noise = _codes(np.log(imu.noise), _LOG_NOISE_STEP)
        bits.integers(noise.clip(-_MAX_NOISE_CODE, _MAX_NOISE_CODE))
    tracks, born = keyframe.tracks, keyframe.tracks.born.copy()
    born[1:, 2] = np.diff(born[:, 2])
    bits.integers(np.array([len(tracks.kept), len(born)]))
    bits.flags(tracks.kept)
    for column in (
        *tracks.residuals.T,
        born[:, 0],
        born[:, 1],
        born[:1, 2],
        born[1:, 2],
        born[:, 3],
    ):
        bits.integers(column)
    bits.flags(tracks.renewed)
    bits.flags(np.unpackbits(tracks.descriptors))


def read_keyframe(stamp_ns: int, bits: BitReader, spent_bits: Counter[str]) -> Keyframe:
    """Adds to `spent_bits` what each kind of content took."""
    charged = bits.position

    def charge(content: str) -> None:
        nonlocal charged
        spent_bits[content], charged = spent_bits[content] + bits.position - charged, bits.position

    poses = [_read(bits, 6, _MAX_POSE_CODE) * _POSE_STEPS for _ in range(2)]
    T_odom_imu, T_imu_cam = from_vector(np.array(poses))
    stereo, external, has_imu, has_place_code = bits.flags(4).tolist()
    charge("poses")
    place_code = np.packbits(bits.flags(8 * PLACE_CODE_BYTES * has_place_code)).tobytes()
    charge("place_codes")
    imu = _read_preintegration(bits) if has_imu else None
    charge("imu")
    previous, births = bits.integers(2).tolist()
    complaint = f"the keyframe is over the limit of {MAX_TRACKS} tracks"
    require(0 <= previous <= MAX_TRACKS and births >= 0, complaint)
    kept = bits.flags(previous)
    followed = int(kept.sum())
    require(followed + births <= MAX_TRACKS, complaint)
    residuals = np.column_stack([_read(bits, followed, _MAX_TRACK_CODE) for _ in range(4)])
    charge("followed_tracks")
    counts = (births, births, min(births, 1), max(births - 1, 0), births)
    born = (
        np.concatenate([_read(bits, count, _MAX_TRACK_CODE) for count in counts]).reshape(4, -1).T
    )
    born[:, 2] = born[:, 2].cumsum()
    charge("new_tracks")
    renewed = bits.flags(followed)
    described = bits.flags((int(renewed.sum()) + births) * DESCRIPTOR_BITS)
    descriptors = np.packbits(described.reshape(-1, DESCRIPTOR_BITS), axis=1)
    charge("descriptors")
    tracks = TrackChanges(kept, residuals, born, renewed, descriptors)
    return Keyframe(stamp_ns, T_odom_imu, T_imu_cam, stereo, imu, tracks, external, place_code)


def _read_preintegration(bits: BitReader) -> ImuPreintegration:
    turn, velocity, position = (_read(bits, 9, _MAX_IMU_CODE) * _MOTION_STEPS).reshape(3, 3)
    bias = _read(bits, 6, _MAX_IMU_CODE) * _BIAS_STEPS
    noise = np.exp(_read(bits, 4, _MAX_NOISE_CODE) * _LOG_NOISE_STEP)
    return ImuPreintegration(turn, velocity, position, bias, noise)


def _codes(numbers: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    return np.rint(numbers / steps).astype(np.int64)


def _read(bits: BitReader, count: int, most: int) -> np.ndarray:
    codes = bits.integers(count)
    require(np.abs(codes).max(initial=0) <= most, "a number is out of range")
    return codes
