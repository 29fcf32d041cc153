"""Bundle adjustment by Gauss-Newton steps under a Cauchy kernel.

The landmarks are eliminated from the normal equations, and are triangulated again after each step.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from mr_slam_descriptors.numerics.normal_equations import (
    Factors,
    NormalEquations,
    cliques_of,
    factorisation_flops,
    plan_layout,
)
from mr_slam_descriptors.numerics.robust import cauchy_cost, cauchy_weight
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.optimisation.bundle_problem import BundleProblem, State
from mr_slam_descriptors.server.optimisation.reprojection import (
    Cameras,
    Observations,
    add_schur_complement,
    measure_rays,
    triangulate,
)

THREADS = 2  # the work is split the same way on any machine, so that results are the same

_DAMPING = 0.01  # as weak as a prior of 10 m; it only fixes what nothing measures
# The odometry has a few bad steps, most of them at its start. This is in standard deviations.
_FACTOR_KERNEL_WIDTH = 5.0
_STEP_SHARES = (1.0, 0.3)  # the line search tries these in turn, until the cost falls
_CONVERGED_SHARE = 2e-4  # a step that lowers the cost by less than this share is the last
# One observation was measured to take as long in a step as this much of the factorisation.
_FLOPS_PER_OBSERVATION = 45e3

_Part = tuple[slice, Observations]  # some of the landmarks


@dataclass(frozen=True)
class _Linearisation:
    state: State
    kernel_width: float
    cameras: Cameras
    rays: np.ndarray
    factors: list[Factors]
    cost: float


class BundleAdjustment:
    """Adjusts some keyframes of one map, with the rest held fixed."""

    def __init__(self, atlas: Atlas, free: np.ndarray, local: bool = False) -> None:
        """`free` must be sorted. With `local`, they are the newest keyframes of a session."""
        self.free, self._problem = free, BundleProblem(atlas, free, local)
        problem, bundle = self._problem, self._problem.bundle
        self._start_factors = problem.factors(problem.start)
        # Eliminating a landmark connects the variables of all its observations.
        observed = problem.cameras(problem.start).blocks[bundle.rows["keyframe"]]
        cliques = [(observed.ravel(), observed.shape[1] * bundle.starts)]
        cliques += [cliques_of(each.blocks) for each in self._start_factors]
        self._layout = plan_layout(problem.block_count, cliques)

    @property
    def work(self) -> float:
        """The cost of one step, in floating-point operations."""
        observations = len(self._problem.bundle.rows)
        return factorisation_flops(self._layout) + _FLOPS_PER_OBSERVATION * observations

    def run(self, kernel_widths: Sequence[float], threads: Executor | None = None) -> None:
        """Take a step for each kernel width, or fewer if it converges, and store the result."""
        problem, self._threads = self._problem, threads
        self._parts = list(problem.bundle.parts(problem.range_weights(), THREADS if threads else 1))
        current = self._linearise(problem.start, kernel_widths[0], self._start_factors)
        for width in kernel_widths:
            if width != current.kernel_width:
                current = self._linearise(current.state, width, current.factors)
            before, step = current, self._solve(current)
            for share in _STEP_SHARES:
                moved = problem.moved(before.state, share * step)
                trial = self._linearise(moved, width, problem.factors(moved))
                if trial.cost < before.cost:
                    current = trial
                    break
            if width == kernel_widths[-1] and current.cost >= (1 - _CONVERGED_SHARE) * before.cost:
                break
        problem.write_back(current.state)

    def _for_each_part(self, function: Callable[[_Part], Any]) -> list[Any]:
        return list((self._threads.map if self._threads else map)(function, self._parts))

    def _linearise(
        self, state: State, kernel_width: float, factors: list[Factors]
    ) -> _Linearisation:
        """Triangulate the state's landmarks in place, and add up its cost."""
        cameras = self._problem.cameras(state)
        widths = np.array([3 * kernel_width, kernel_width])
        rays = np.empty((len(self._problem.bundle.rows), 3))

        def fit(part: _Part) -> float:
            points, observations = state.points[part[0]], part[1]
            measure_rays(cameras, observations, points, rays)
            return triangulate(
                cameras, observations, rays, points, np.empty((len(points), 3, 3)), widths
            )

        cost = sum(self._for_each_part(fit))
        cost += sum(_FACTOR_KERNEL_WIDTH**2 * cauchy_cost(_squared(each)).sum() for each in factors)
        return _Linearisation(state, kernel_width, cameras, rays, factors, cost)

    def _solve(self, at: _Linearisation) -> np.ndarray:
        """Return the Gauss-Newton step (blocks, 6) of all variables but the landmarks."""

        def eliminate(part: _Part) -> NormalEquations:
            own, points = NormalEquations(self._layout), at.state.points[part[0]]
            add_schur_complement(
                at.cameras,
                part[1],
                at.rays,
                points,
                at.kernel_width,
                own.layout,
                own.panels,
                own.gradient,
            )
            return own

        equations, *others = self._for_each_part(eliminate)
        while others:
            equations.absorb(others.pop())
        for factors in at.factors:
            equations.add(factors, cauchy_weight(_squared(factors)))
        step = equations.solve(_DAMPING, self._threads)
        if not np.isfinite(step).all():
            raise np.linalg.LinAlgError("the normal equations are singular")
        return step


def _squared(factors: Factors) -> np.ndarray:
    """Return each factor's squared residual, in units of the kernel's width."""
    return np.square(factors.residuals).sum(axis=1) / _FACTOR_KERNEL_WIDTH**2
