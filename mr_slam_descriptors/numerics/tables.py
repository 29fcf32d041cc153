"""Records whose fields are arrays with one row for each item."""

from collections.abc import Sequence
from typing import Self

import numpy as np


class Table:
    """For dataclasses to inherit."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def subset(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def at_most(rows: np.ndarray, count: int) -> np.ndarray:
    """Evenly spread, with the first and the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).round().astype(int)]
