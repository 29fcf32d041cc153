"""Detects from the results of its updates that the filter has diverged."""

import numpy as np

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
# A longer time bridges more darkness, but the IMU alone drifts further in it.
_MAX_UNTRUSTED_NS = 1_500_000_000
# These are in rad/s and m/s^2, and well beyond the biases of a working MEMS IMU.
_MAX_BIAS = np.repeat([0.3, 1.0], 3)
# The velocity's standard deviation may be this much plus this share of the speed. Tighter bounds
# catch a lost scale sooner, but end more sessions that would have recovered.
_MAX_SPEED_ERROR_M_S, _MAX_SPEED_ERROR_SHARE = 0.4, 0.3


class Health:
    """Follows one filter from its start, and says when it must be reset."""

    def __init__(self, start_ns: int) -> None:
        self.trusted = True  # the images confirmed the last update
        self._trusted_ns = start_ns
        self._contradictions = 0.0

    def failure(self, filter_: Filter, result: UpdateResult, stamp_ns: int) -> str | None:
        """Record an update, and return the reason to reset the filter, or None if there is none."""
        untrusted_ns = stamp_ns - self._trusted_ns
        if untrusted_ns > _MAX_UNTRUSTED_NS:
            return f"the images showed too few corners for {untrusted_ns * 1e-9:.1f} s"
        enough_tracks = len(result.inliers) >= _MIN_TRACKS
        contradicted = enough_tracks and (
            result.large_residuals or result.inliers.mean() < _MIN_INLIER_SHARE
        )
        self.trusted = (enough_tracks or result.zero_velocity) and not contradicted
        if self.trusted:
            self._trusted_ns = stamp_ns
            self._contradictions = max(self._contradictions - _CONTRADICTION_DECAY, 0)
        if contradicted:
            self._contradictions += 1
        if self._contradictions > _MAX_CONTRADICTIONS:
            return "the images contradict the IMU"
        if not (np.abs(filter_.state.bias) < _MAX_BIAS).all():
            return "the IMU's bias has grown implausibly large"
        speed_m_s = np.linalg.norm(filter_.state.v_odom)
        allowed = _MAX_SPEED_ERROR_M_S + _MAX_SPEED_ERROR_SHARE * speed_m_s
        if self.trusted and not np.trace(filter_.velocity_covariance) < allowed**2:
            return "the velocity is no longer known"
        return None
