"""Judges from each update whether the filter can still be believed."""

import numpy as np

from mr_slam_descriptors.robot.odometry.filter import Filter
from mr_slam_descriptors.robot.odometry.update import Verdict

_MIN_TRACKS = 5
_MIN_AGREEING_SHARE = 0.5
_MAX_CONTRADICTIONS = 3  # the filter recovers from a jolt in fewer updates
_FORGIVENESS = 0.05  # of a contradiction, for each update that goes well
_MAX_BLIND_NS = 1_500_000_000
_MAX_BIAS = np.repeat([0.3, 1.0], 3)  # rad/s and m/s^2, well beyond a working MEMS IMU's
_MAX_SPEED_ERROR_M_S, _MAX_SPEED_ERROR_SHARE = 0.4, 0.3


class Health:
    def __init__(self, start_ns: int) -> None:
        self.trusted = True  # the images bore out the last update
        self._trusted_ns = start_ns
        self._contradictions = 0.0

    def failure(self, filter_: Filter, verdict: Verdict, stamp_ns: int) -> str | None:
        """Why the filter must be given up, if it must."""
        if (blind_ns := stamp_ns - self._trusted_ns) > _MAX_BLIND_NS:
            return f"the images showed too few corners for {blind_ns * 1e-9:.1f} s"
        seeing = len(verdict.agreed) >= _MIN_TRACKS
        contradicted = seeing and (verdict.surprised or verdict.agreed.mean() < _MIN_AGREEING_SHARE)
        self.trusted = (seeing or verdict.held_still) and not contradicted
        if self.trusted:
            self._trusted_ns = stamp_ns
            self._contradictions = max(self._contradictions - _FORGIVENESS, 0)
        self._contradictions += contradicted
        if self._contradictions > _MAX_CONTRADICTIONS:
            return "the images contradict the IMU"
        if not (np.abs(filter_.state.bias) < _MAX_BIAS).all():
            return "the IMU's bias has grown beyond belief"
        speed_m_s = np.linalg.norm(filter_.state.v_odom)
        allowed = _MAX_SPEED_ERROR_M_S + _MAX_SPEED_ERROR_SHARE * speed_m_s
        if self.trusted and not np.trace(filter_.velocity_covariance) < allowed**2:
            return "the velocity is no longer known"
        return None
