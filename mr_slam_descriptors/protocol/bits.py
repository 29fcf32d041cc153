"""Columns of flags and of small integers, packed to the bit with Rice's code."""

import numpy as np

_WIDTH_BITS, _MAX_WIDTH = 6, 40
_WIDTHS = np.arange(_MAX_WIDTH + 1)


class ProtocolError(Exception):
    """The bytes are not a valid message of this version."""


def require(condition: bool | np.bool_, reason: str) -> None:
    """Raise `ProtocolError` with the reason unless the condition holds."""
    if not condition:
        raise ProtocolError(reason)


class BitWriter:
    """Builds a stream of bits from columns of flags and of integers."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []

    def flags(self, values: np.ndarray) -> None:
        """Append one bit for each value."""
        self._parts.append(values.astype(np.uint8))

    def integers(self, values: np.ndarray) -> None:
        """Append a Rice-coded column: a width, each value's low bits, and each rest in unary."""
        if not len(values):
            return
        zigzag = np.where(values < 0, ~(values << 1), values << 1)  # 0, -1, 1, -2 become 0, 1, 2, 3
        bits_by_width = len(values) * _WIDTHS + (zigzag[:, None] >> _WIDTHS).sum(axis=0)
        width = int(bits_by_width.argmin())
        self._fixed(np.array([width]), _WIDTH_BITS)
        self._fixed(zigzag, width)
        stop_bits = np.cumsum((zigzag >> width) + 1) - 1  # where the one after each run of zeros is
        self.flags(np.bincount(stop_bits))

    def to_bytes(self) -> bytes:
        return np.packbits(np.concatenate(self._parts)).tobytes()

    def _fixed(self, values: np.ndarray, width: int) -> None:
        """Append the low `width` bits of each value, lowest first."""
        self.flags((values[:, None] >> _WIDTHS[:width] & 1).ravel())


class BitReader:
    """Reads what `BitWriter` wrote, and raises `ProtocolError` if the bits run out."""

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
        self.position = int(ends[-1]) + 1
        zigzag = (high << width) | low
        return (zigzag >> 1) ^ -(zigzag & 1)

    def finish(self) -> None:
        """Check that nothing is left but the padding of the last byte."""
        require(len(self._bits) - self.position < 8, "the message runs on past its end")

    def _fixed(self, count: int, width: int) -> np.ndarray:
        return self.flags(count * width).reshape(count, width) @ (1 << _WIDTHS[:width])
