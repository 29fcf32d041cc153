"""Columns of flags and of small integers, packed to the bit with Rice's code."""

import numpy as np

_WIDTH_BITS, _MAX_WIDTH = 6, 40
_WIDTHS = np.arange(_MAX_WIDTH + 1)


class ProtocolError(Exception):
    """Bytes that are not a message of this version."""


def require(condition: bool | np.bool_, complaint: str) -> None:
    if not condition:
        raise ProtocolError(complaint)


class BitWriter:
    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []

    def flags(self, values: np.ndarray) -> None:
        self._parts.append(values.astype(np.uint8))

    def integers(self, values: np.ndarray) -> None:
        """A width, each value's low bits of that width, and then each one's rest in unary."""
        if len(values):
            folded = np.where(values < 0, ~(values << 1), values << 1)  # 0, -1, 1, -2 ...
            width = int((len(values) * _WIDTHS + (folded[:, None] >> _WIDTHS).sum(axis=0)).argmin())
            ends = np.cumsum((folded >> width) + 1)
            self._fixed(np.array([width]), _WIDTH_BITS)
            self._fixed(folded, width)
            self.flags(np.bincount(ends - 1))

    def to_bytes(self) -> bytes:
        return np.packbits(np.concatenate(self._parts)).tobytes()

    def _fixed(self, values: np.ndarray, width: int) -> None:
        self.flags((values[:, None] >> _WIDTHS[:width] & 1).ravel())


class BitReader:
    def __init__(self, data: bytes) -> None:
        self.position = 0
        self._bits = np.unpackbits(np.frombuffer(data, np.uint8))
        self._ones = np.flatnonzero(self._bits)

    def flags(self, count: int) -> np.ndarray:
        require(self.position + count <= len(self._bits), "the message ends too soon")
        self.position += count
        return self._bits[self.position - count : self.position].view(bool)

    def integers(self, count: int) -> np.ndarray:
        if not count:
            return np.zeros(0, np.int64)
        width = int(self._fixed(1, _WIDTH_BITS)[0])
        require(width <= _MAX_WIDTH, "a number is out of range")
        low = self._fixed(count, width)
        first = self._ones.searchsorted(self.position)
        ends = self._ones[first : first + count]
        require(len(ends) == count, "the message ends too soon")
        high = ends - np.concatenate([[self.position], ends[:-1] + 1])
        self.position, folded = int(ends[-1]) + 1, high << width | low
        return folded >> 1 ^ -(folded & 1)

    def finish(self) -> None:
        require(len(self._bits) - self.position < 8, "the message runs on past its end")

    def _fixed(self, count: int, width: int) -> np.ndarray:
        return self.flags(count * width).reshape(count, width) @ (1 << _WIDTHS[:width])
