"""Judges from the results of its updates whether the filter can be trusted, and if not why."""

from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.protocol.faults import Fault
from mr_slam_descriptors.robot.odometry import inertial
from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.update import UpdateResult

# An update with fewer tracks neither confirms nor contradicts the state.
_MIN_TRACKS = 5
# If most tracks are outliers, the state is more likely to be wrong than they are.
_MIN_INLIER_SHARE = 0.5
# The filter recovers from a knock in fewer updates than this.
_MAX_CONTRADICTIONS = 3
# Each good update takes this off the count, so that only frequent contradictions add up.
_CONTRADICTION_DECAY = 0.05
_MAX_DENIALS = 1  # in a row; the robot's pose runs away for as long as they are borne
# A longer time bridges more darkness, but the IMU alone drifts further in it.
_MAX_UNTRUSTED_NS = 3_500_000_000
_UNREPORTED_NS = 300_000_000  # a shorter lack of tracks is usual in a fast turn, and is harmless
# These are in rad/s and m/s^2, and well beyond the biases of a working MEMS IMU.
_MAX_BIAS = np.repeat([0.3, 2.5], 3)
# The velocity's standard deviation may be this much plus this share of the speed. Tighter bounds
# catch a lost scale sooner, but end more sessions that would have recovered.
_MAX_SPEED_ERROR_M_S, _MAX_SPEED_ERROR_SHARE = 0.4, 0.3


class Doubt(NamedTuple):
    """A reason not to trust the odometry, with the counter of the frames that it affects."""

    fault: Fault
    reason: str


BLIND = Doubt(
    Fault.BLIND_FRAMES, "the images show too few corners, as they are dark, blurred or bare"
)
CONTRADICTED = Doubt(Fault.CONTRADICTED_FRAMES, "the images contradict the IMU")
UNSCALED = Doubt(Fault.UNSCALED_FRAMES, "the robot accelerates too little to know its speed")
DENIED = Doubt(Fault.CONTRADICTED_FRAMES, "the IMU shows motion, but the images stand still")
_BIASED = Doubt(Fault.CONTRADICTED_FRAMES, "the IMU's bias has grown implausibly large")


class Health:
    """Follows one filter from its start, and says when it must be reset."""

    def __init__(self, start_ns: int) -> None:
        self.trusted = True  # the images confirmed the last update
        self.doubt: Doubt | None = None  # why they did not, if that is worth reporting
        self._trusted_ns = self._last_ns = start_ns
        self._contradictions, self._denials = 0.0, 0

    def failure(self, filter_: Filter, result: UpdateResult, stamp_ns: int) -> Doubt | None:
        """Record an update, and return the reason to reset the filter, or None if there is none."""
        untrusted_ns = stamp_ns - self._trusted_ns
        pause_ns, self._last_ns = stamp_ns - self._last_ns, stamp_ns
        if pause_ns > _MAX_UNTRUSTED_NS:
            return Doubt(
                Fault.INTERRUPTED_FRAMES, f"the camera was silent for {pause_ns * 1e-9:.1f} s"
            )
        if untrusted_ns > _MAX_UNTRUSTED_NS:
            return self.doubt or BLIND
        enough_tracks = len(result.inliers) >= _MIN_TRACKS
        contradicted = enough_tracks and (
            result.large_residuals or result.inliers.mean() < _MIN_INLIER_SHARE
        )
        self._denials = self._denials + 1 if result.motion_denied else 0
        measured = enough_tracks or result.zero_velocity
        self.trusted = measured and not contradicted and not result.motion_denied
        if self.trusted:
            self._trusted_ns, self.doubt = stamp_ns, None
            self._contradictions = max(self._contradictions - _CONTRADICTION_DECAY, 0)
        elif result.motion_denied:
            self.doubt = DENIED
        elif contradicted:
            self._contradictions, self.doubt = self._contradictions + 1, CONTRADICTED
        elif untrusted_ns > _UNREPORTED_NS and result.tracks < 2 * _MIN_TRACKS:
            self.doubt = BLIND
        if self._contradictions > _MAX_CONTRADICTIONS or self._denials > _MAX_DENIALS:
            return self.doubt
        if not (np.abs(filter_.state.intrinsics.bias) < _MAX_BIAS).all():
            return _BIASED
        return UNSCALED if self.trusted and not _knows_velocity(filter_) else None


def _knows_velocity(filter_: Filter) -> bool:
    speed_m_s = np.linalg.norm(filter_.state.v_odom)
    allowed = _MAX_SPEED_ERROR_M_S + _MAX_SPEED_ERROR_SHARE * speed_m_s
    return bool(filter_.motion_covariance.diagonal()[inertial.VELOCITY].sum() < allowed**2)
