"""Heavy-tailed priors on the calibration that the filter estimates.

Most calibrations are good, and a narrow prior then keeps the terms from absorbing motion. Some are
far off, and need a wide one. So each group of terms starts narrow, and is widened as far as its
estimate demands (MacKay's evidence rule). A prior on constant terms is only one more measurement,
so its weight can be changed at any later update.
"""

from dataclasses import dataclass, replace

import numpy as np

# A group is widened when its estimate is this many times the variance that its prior expects.
# A lower value finds a poor calibration sooner, but also follows the filter's own errors.
_SURPRISE = 5.0
_LEAST_DETERMINED = 0.3  # terms; it keeps a group that nothing has measured yet from being widened
_MAX_GROWTH = 1.5  # of a variance in one update, which keeps the covariance positive definite


@dataclass(frozen=True)
class Group:
    """Some terms that share a prior, with its least and its largest standard deviation."""

    rows: slice
    least_sigma: float
    most_sigma: float

    def shifted(self, rows: int) -> "Group":
        return replace(self, rows=slice(self.rows.start + rows, self.rows.stop + rows))


class AdaptivePriors:
    """The priors of some groups of terms, which are centred on zero."""

    def __init__(self, groups: list[Group]) -> None:
        """The filter's own covariance must start with `widest_sigmas` for these terms."""
        self._members = np.zeros((len(groups), groups[-1].rows.stop))
        for members, group in zip(self._members, groups, strict=True):
            members[group.rows] = 1
        self._least = np.array([group.least_sigma for group in groups]) ** 2
        self._most = np.array([group.most_sigma for group in groups]) ** 2
        self._applied = self._most  # the variances that the filter's covariance now includes
        self._wanted = self._least

    @property
    def widest_sigmas(self) -> np.ndarray:
        return np.sqrt(self._most) @ self._members

    def start_from(self, terms: np.ndarray) -> None:
        """Choose the first priors wide enough for a rough estimate of the terms."""
        largest = (self._members * terms**2).max(axis=1)
        self._wanted = (largest / _SURPRISE).clip(self._least, self._most)

    def change_of_information(self) -> np.ndarray:
        """Return what the next update must add to each term's information. It may be negative."""
        return (1 / self._wanted - 1 / self._applied) @ self._members

    def adapt(self, terms: np.ndarray, variances: np.ndarray) -> None:
        """Choose the next priors, from the terms and their variances after an update."""
        self._applied = applied = self._wanted
        counts, left = self._members.sum(axis=1), self._members @ variances / applied
        determined = (counts - left).clip(min=0) + _LEAST_DETERMINED
        wanted = self._members @ terms**2 / (_SURPRISE * determined)
        # A random walk may have taken a term beyond its prior, which then cannot be taken back.
        growth = np.where(left < counts, _MAX_GROWTH, 1)
        self._wanted = wanted.clip(self._least, np.minimum(self._most, growth * applied))
