"""Sparse normal equations in 6x6 blocks, solved by supernodal Cholesky factorisation.

The blocks are ordered by minimum degree. Blocks that are eliminated together form a supernode,
whose columns are one dense panel, so nearly all the arithmetic is matrix products. The equations
are accumulated directly in the panels, and factorised in place.

SciPy has no sparse Cholesky factorisation, and CHOLMOD's supernodal one has no wheel.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from mr_slam_descriptors.numerics.compiled import kernel, kernel_part, record_type
from mr_slam_descriptors.numerics.vectors import accumulate, bit_of, cholesky, count_bits

BLOCK = 6
FIXED = -1  # stands for the block of a variable that is not being solved for

# Wider panels make faster products, but their own factorisation is done without BLAS.
_MAX_SUPERNODE_BLOCKS = 16
# A block joins a supernode if it adds few rows: this many, and this share of those it has.
_FREE_EXTRA_ROWS, _EXTRA_ROW_SHARE = 2, 0.05
_LEAST_SHARED_FLOPS = 1e7  # less work is done sooner than it is handed to another thread


class Layout(NamedTuple):
    """Where each block of the lower triangle lies in the flat array of panels."""

    rank: np.ndarray  # (blocks,): the position in the elimination order
    supernode: np.ndarray  # (blocks,)
    first_rank: np.ndarray  # (supernodes + 1,)
    panel_start: np.ndarray  # (supernodes + 1,)
    row: np.ndarray  # (supernodes, blocks) int16: a block's row in each panel, or -1


LAYOUT = record_type(Layout, "i8[::1]", "i8[::1]", "i8[::1]", "i8[::1]", "i2[:, ::1]")


class Factors(NamedTuple):
    """Linearised factors of one kind, whitened by their noise."""

    blocks: np.ndarray  # (N, B): the variables of each factor
    jacobians: np.ndarray  # (N, rows, 6 * B)
    residuals: np.ndarray  # (N, rows)


class NormalEquations:
    """The Hessian and the gradient of a least-squares problem."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.panels = np.zeros(layout.panel_start[-1])
        self.gradient = np.zeros((len(layout.rank), BLOCK))

    def add(self, factors: Factors, weights: np.ndarray | float = 1.0) -> None:
        """Add factors, each with its weight from a robust kernel."""
        transposed = np.reshape(weights, (-1, 1, 1)) * factors.jacobians.swapaxes(1, 2)
        hessians = transposed @ factors.jacobians
        gradients = (transposed @ factors.residuals[:, :, None])[:, :, 0]
        _add_dense(self.layout, self.panels, self.gradient, factors.blocks, hessians, gradients)

    def absorb(self, other: "NormalEquations") -> None:
        """Add equations of the same layout."""
        self.panels += other.panels
        self.gradient += other.gradient

    def solve(self, damping: float, helper: Executor | None = None) -> np.ndarray:
        """Return the Gauss-Newton step (blocks, 6), which is NaN if the equations are singular.

        `damping` is added to the diagonal, and the equations are overwritten. A `helper` thread
        takes half of each large update. BLAS's own threads stall when the cores are busy.
        """
        layout, panels, step = self.layout, self.panels, -self.gradient
        shared = _supernode_flops(layout) > _LEAST_SHARED_FLOPS
        first = 0
        # Factorise up to each large supernode, and then split that one's update between threads.
        for node in np.flatnonzero(shared).tolist() if helper else []:
            assert helper
            _factorise(layout, panels, step, damping, first, node)
            _eliminate_pivots(layout, panels, step, damping, node)
            other_half = helper.submit(_update_later_panels, layout, panels, node, 1, 2)
            _update_later_panels(layout, panels, node, 0, 2)
            other_half.result()
            first = node + 1
        _factorise(layout, panels, step, damping, first, len(shared))
        _substitute_back(layout, panels, step)
        return step


def plan_layout(count: int, cliques: Sequence[tuple[np.ndarray, np.ndarray]]) -> Layout:
    """Plan the factorisation of `count` blocks.

    Each of `cliques` is an array of blocks, and the indices at which its cliques start and end.
    """
    neighbours = np.zeros((count, count // 64 + 1), np.uint64)
    _connect(neighbours, np.arange(count), np.arange(count + 1))
    for blocks, starts in cliques:
        _connect(neighbours, blocks, starts)
    return Layout(*_eliminate(neighbours))


def factorisation_flops(layout: Layout) -> float:
    """Estimate the floating-point operations of one factorisation."""
    return float(_supernode_flops(layout).sum())


def _supernode_flops(layout: Layout) -> np.ndarray:
    return np.diff(layout.panel_start).astype(float) ** 2 / (BLOCK * np.diff(layout.first_rank))


def cliques_of(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cliques of factors whose variables are the rows of `blocks`."""
    return blocks.ravel(), blocks.shape[1] * np.arange(len(blocks) + 1)


@kernel_part
def locate(layout: Layout, a: int, b: int) -> tuple[int, int]:
    """Return the offset and row stride of block (a, b). Block a must not rank before block b."""
    node = layout.supernode[b]
    width = BLOCK * (layout.first_rank[node + 1] - layout.first_rank[node])
    column = BLOCK * (layout.rank[b] - layout.first_rank[node])
    return layout.panel_start[node] + BLOCK * layout.row[node, a] * width + column, width


@kernel("void(u8[:, ::1], i8[::1], i8[::1])")
def _connect(neighbours: np.ndarray, blocks: np.ndarray, starts: np.ndarray) -> None:
    """Make the blocks of each clique neighbours. Each row of `neighbours` is a bit set."""
    for clique in range(len(starts) - 1):
        for i in range(starts[clique], starts[clique + 1]):
            for j in range(starts[clique], starts[clique + 1]):
                if blocks[i] != FIXED and blocks[j] != FIXED:
                    neighbours[blocks[i], blocks[j] >> 6] |= bit_of(blocks[j])


@kernel_part
def _count_outside(members: np.ndarray, others: np.ndarray) -> int:
    """Count the members of one bit set that are not in another."""
    count = 0
    for word in range(len(members)):
        count += count_bits(members[word] & ~others[word])
    return count


@kernel("(u8[:, ::1],)")
def _eliminate(neighbours: np.ndarray) -> tuple[np.ndarray, ...]:
    """Eliminate the graph symbolically, and return the fields of its `Layout`."""
    count, words = neighbours.shape
    rank, supernode = np.full(count, -1), np.full(count, -1)
    first_rank = np.zeros(count + 1, np.int64)
    panel_start = np.zeros(count + 1, np.int64)
    fronts, done = np.zeros((count, words), np.uint64), np.zeros(words, np.uint64)
    order, degrees = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for block in range(count):
        degrees[block] = _count_outside(neighbours[block], done)
    ranked = nodes = 0
    while ranked < count:
        # Start a supernode at the block of least degree. Its front is the set of its panel's rows.
        front, pivot, size = fronts[nodes], 0, 0
        for block in range(count):
            if degrees[block] < degrees[pivot]:
                pivot = block
        # Eliminate that pivot, and go on with any block of the front that adds few rows.
        while pivot >= 0:
            size += _count_outside(neighbours[pivot], front)
            for word in range(words):
                front[word] |= neighbours[pivot, word]
            rank[pivot], supernode[pivot], degrees[pivot] = ranked, nodes, count + 1
            order[ranked] = pivot
            done[pivot >> 6] |= bit_of(pivot)
            ranked, pivot = ranked + 1, -1
            if ranked - first_rank[nodes] < _MAX_SUPERNODE_BLOCKS:
                fewest = _FREE_EXTRA_ROWS + int(_EXTRA_ROW_SHARE * size) + 1
                for block in range(count):
                    if front[block >> 6] & bit_of(block) and degrees[block] < size + fewest:
                        extra = _count_outside(neighbours[block], front)
                        if rank[block] < 0 and extra < fewest:
                            pivot, fewest = block, extra
        # The rest of the front becomes a clique, which is the fill-in.
        for block in range(count):
            if front[block >> 6] & bit_of(block) and rank[block] < 0:
                for word in range(words):
                    neighbours[block, word] = (neighbours[block, word] | front[word]) & ~done[word]
                degrees[block] = _count_outside(neighbours[block], done)
        panel_size = BLOCK * BLOCK * size * (ranked - first_rank[nodes])
        first_rank[nodes + 1] = ranked
        panel_start[nodes + 1] = panel_start[nodes] + panel_size
        nodes += 1
    # Number each panel's rows in the order of elimination.
    row = np.full((nodes, count), -1, np.int16)
    for node in range(nodes):
        rows = 0
        for block in order[first_rank[node] :]:
            if fronts[node, block >> 6] & bit_of(block):
                row[node, block] = rows
                rows += 1
    return rank, supernode, first_rank[: nodes + 1], panel_start[: nodes + 1], row


@kernel(LAYOUT, "f8[::1]", "f8[:, ::1]", "i8[:, :]", "f8[:, :, :]", "f8[:, :]")
def _add_dense(
    layout: Layout,
    panels: np.ndarray,
    gradient: np.ndarray,
    blocks: np.ndarray,
    hessians: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Add each factor's dense Hessian and gradient at its blocks."""
    for factor in range(len(blocks)):
        for i, a in enumerate(blocks[factor]):
            if a == FIXED:
                continue
            for r in range(BLOCK):
                gradient[a, r] += gradients[factor, BLOCK * i + r]
            for j, b in enumerate(blocks[factor]):
                if b != FIXED and layout.rank[a] >= layout.rank[b]:
                    offset, stride = locate(layout, a, b)
                    for r in range(BLOCK):
                        for c in range(BLOCK):
                            value = hessians[factor, BLOCK * i + r, BLOCK * j + c]
                            panels[offset + r * stride + c] += value


@kernel_part
def _panel(layout: Layout, panels: np.ndarray, node: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return a supernode's panel, the block of each of its rows, and its number of pivots."""
    pivots = layout.first_rank[node + 1] - layout.first_rank[node]
    panel = panels[layout.panel_start[node] : layout.panel_start[node + 1]]
    blocks = np.empty(len(panel) // (BLOCK * BLOCK * pivots), np.int64)
    for block, row in enumerate(layout.row[node]):
        if row >= 0:
            blocks[row] = block
    return panel.reshape(-1, BLOCK * pivots), blocks, pivots


@kernel(LAYOUT, "f8[::1]", "i8", "i8", "i8")
def _update_later_panels(
    layout: Layout, panels: np.ndarray, node: int, part: int, parts: int
) -> None:
    """Subtract a factorised supernode's outer product from the later panels.

    Only those whose index is `part` modulo `parts` are updated, so threads never share a panel.
    """
    panel, blocks, pivots = _panel(layout, panels, node)
    first = pivots
    while first < len(blocks):
        target, end = layout.supernode[blocks[first]], first + 1
        while end < len(blocks) and layout.supernode[blocks[end]] == target:
            end += 1
        if target % parts == part:
            update = np.dot(panel[BLOCK * first :], panel[BLOCK * first : BLOCK * end].T)
            for i in range(first, len(blocks)):
                for j in range(first, min(i + 1, end)):
                    offset, stride = locate(layout, blocks[i], blocks[j])
                    for r in range(BLOCK):
                        row = np.uint64(BLOCK * (i - first) + r)
                        start = np.uint64(offset + r * stride)
                        for c in range(BLOCK):  # unsigned indices spare the check for negative ones
                            column = np.uint64(BLOCK * (j - first) + c)
                            panels[start + np.uint64(c)] -= update[row, column]
        first = end


@kernel_part
def _inverse_factor(panel: np.ndarray) -> np.ndarray:
    """Return the inverse of the Cholesky factor of a panel's top square."""
    width = panel.shape[1]
    cholesky(panel, width)
    inverse = np.zeros((width, width))
    for i in range(width):
        inverse[i, i] = 1.0 / panel[i, i]
        for k in range(i):
            factor = panel[i, k] * inverse[i, i]
            for j in range(k + 1):
                inverse[i, j] -= factor * inverse[k, j]
    return inverse


@kernel(LAYOUT, "f8[::1]", "f8[:, ::1]", "f8", "i8")
def _eliminate_pivots(
    layout: Layout, panels: np.ndarray, x: np.ndarray, damping: float, node: int
) -> None:
    """Factorise one panel, and substitute it forward into the right-hand side `x`.

    The panel ends as the inverse of its diagonal factor, above the factor's other rows.
    """
    panel, blocks, pivots = _panel(layout, panels, node)
    width = BLOCK * pivots
    for k in range(width):
        panel[k, k] += damping
    inverse = _inverse_factor(panel)
    below, solved = np.dot(panel[width:], inverse.T), np.zeros(width)
    for i in range(width):
        for k in range(width):
            panel[i, k] = inverse[i, k]
            solved[i] += inverse[i, k] * x[blocks[k // BLOCK], k % BLOCK]
    for i in range(width, len(panel)):
        total = 0.0
        for k in range(width):
            panel[i, k] = below[i - width, k]
            total += panel[i, k] * solved[k]
        x[blocks[i // BLOCK], i % BLOCK] -= total
    for k in range(width):
        x[blocks[k // BLOCK], k % BLOCK] = solved[k]


@kernel(LAYOUT, "f8[::1]", "f8[:, ::1]", "f8", "i8", "i8")
def _factorise(
    layout: Layout, panels: np.ndarray, x: np.ndarray, damping: float, first: int, end: int
) -> None:
    """Factorise the supernodes from `first` up to `end`, and substitute forward into `x`."""
    for node in range(first, end):
        _eliminate_pivots(layout, panels, x, damping, node)
        _update_later_panels(layout, panels, node, 0, 1)


@kernel(LAYOUT, "f8[::1]", "f8[:, ::1]")
def _substitute_back(layout: Layout, panels: np.ndarray, x: np.ndarray) -> None:
    """Turn `x` into the solution, by back-substitution through the factorised panels."""
    for node in range(len(layout.first_rank) - 2, -1, -1):
        panel, blocks, pivots = _panel(layout, panels, node)
        width = BLOCK * pivots
        rest, solved = np.zeros(width), np.zeros(width)
        for i in range(width, len(panel)):
            accumulate(rest, panel[i], -x[blocks[i // BLOCK], i % BLOCK])
        for i in range(width):
            accumulate(solved, panel[i], rest[i] + x[blocks[i // BLOCK], i % BLOCK])
        for k in range(width):
            x[blocks[k // BLOCK], k % BLOCK] = solved[k]
