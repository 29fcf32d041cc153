"""Recovers the steady rhythm of a sensor whose driver stamps measurements when they arrive."""

from collections import deque

import numpy as np

# The line is fitted to about this many frames. More smooth better, but follow a drift more slowly.
_FITTED_FRAMES = 200
# A stamp that is further from the line than this share of a period keeps its own time.
_MAX_JITTER_PERIODS = 0.4
# The fit starts again after this many such stamps. Each stamp that fits takes a little off.
_MAX_OUTLIERS, _OUTLIER_DECAY = 3, 0.2

# An IMU's period is measured over up to this many samples. That is done first after a few, and then
# less and less often.
_MEASURED_SAMPLES, _FIRST_SAMPLES = 1000, 40
# Samples count as batched if over a third of their steps are shorter than this share of a period.
_BATCH_STEP_PERIODS, _BATCH_STEP_SHARE = 0.3, 1 / 3
_MAX_BATCH_NS = 120_000_000  # a longer step is a gap
_PERIOD_MARGIN = 1.005  # restored times run this much too slowly, so that each batch resets them


class FrameRhythm:
    """Fits a line to a camera's stamps by recursive least squares, across dropped frames too."""

    def __init__(self) -> None:
        self._count, self._outliers = 0, 0.0
        self._last_ns, self._last_jitter_ns, self._period_ns = 0, 0.0, 0.0

    def jitter_ns(self, stamp_ns: int) -> int:
        """Take the next stamp, and return how much later it is than the line."""
        step_ns = stamp_ns - self._last_ns + self._last_jitter_ns
        if self._count < 2:
            self._period_ns, jitter_ns = step_ns, 0.0
        else:
            periods = max(round(step_ns / self._period_ns), 1)
            residual_ns = step_ns - periods * self._period_ns
            if abs(residual_ns) > _MAX_JITTER_PERIODS * self._period_ns:
                self._outliers += 1
                if self._outliers > _MAX_OUTLIERS or self._count < _MAX_OUTLIERS:
                    self._count, self._outliers = 1, 0
                    self._last_ns, self._last_jitter_ns = stamp_ns, 0
                return 0
            self._outliers = max(self._outliers - _OUTLIER_DECAY, 0)
            n = min(self._count + 1, _FITTED_FRAMES)
            jitter_ns = residual_ns * (1 - 2 * (2 * n - 1) / (n * (n + 1)))
            self._period_ns += residual_ns * 6 / (n * (n + 1) * periods)
        self._count, self._last_ns, self._last_jitter_ns = self._count + 1, stamp_ns, jitter_ns
        return round(jitter_ns)


class SampleRhythm:
    """Spreads out an IMU's samples that come in batches, and leaves all others as they are."""

    def __init__(self) -> None:
        self.batch_ns = 0  # the usual time between two batches, or zero if there are none
        self._stamps_ns: deque[int] = deque(maxlen=_MEASURED_SAMPLES)
        self._count = self._period_ns = self._last_ns = 0
        self._next_count = _FIRST_SAMPLES

    def restored_ns(self, stamp_ns: int) -> int:
        """Take the next sample's stamp, and return the time at which it was measured.

        That is one period after the last sample. It cannot be later than the sample's arrival, or
        earlier than the batch before.
        """
        self._stamps_ns.append(stamp_ns)
        self._count += 1
        if self._count >= self._next_count:
            self._next_count += min(self._count, _MEASURED_SAMPLES // 2)
            self._measure()
        if self.batch_ns:
            steady_ns = max(self._last_ns + self._period_ns, stamp_ns - self.batch_ns)
            stamp_ns = min(stamp_ns, steady_ns)
        self._last_ns = stamp_ns
        return stamp_ns

    def _measure(self) -> None:
        steps_ns = np.diff(np.array(self._stamps_ns))
        # Gaps and steps of the clock say nothing of the period.
        steps_ns = steps_ns[(steps_ns >= 0) & (steps_ns <= _MAX_BATCH_NS)]
        if not len(steps_ns):
            return
        long = np.flatnonzero(steps_ns >= _BATCH_STEP_PERIODS * steps_ns.mean())
        self.batch_ns = 0
        if 1 < len(long) < (1 - _BATCH_STEP_SHARE) * len(steps_ns):
            self._period_ns = round(_PERIOD_MARGIN * steps_ns[long[0] : long[-1]].mean())
            self.batch_ns = round(np.quantile(steps_ns[long], 0.9))
