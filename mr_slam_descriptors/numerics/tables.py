"""Records whose fields are arrays with one row for each item."""

from collections.abc import Sequence
from typing import Self

import numpy as np


class Table:
    """A base for dataclasses whose fields are all arrays with the same number of rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def subset(self, chosen: np.ndarray | slice) -> Self:
        """Return the rows that a mask, an array of indices or a slice chooses."""
        return type(self)(*(column[chosen] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all the parts as one table."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def at_most(rows: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` evenly spaced rows, starting with the first and ending with the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).round().astype(int)]
