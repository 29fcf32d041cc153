"""Visual-inertial bundle adjustment of a set of keyframes, with the rest of the map held fixed.

It refines their poses, velocities and biases, and the landmarks that they observe. If they are a
whole map, it also refines each session's calibration. The landmarks are eliminated from the normal
equations, and are triangulated again after each step.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mr_slam_descriptors.numerics.geometry import fit_level_alignment, from_vector, transform
from mr_slam_descriptors.numerics.normal_equations import (
    FIXED,
    Factors,
    Layout,
    NormalEquations,
    cliques_of,
    plan_layout,
)
from mr_slam_descriptors.numerics.robust import cauchy_cost, cauchy_weight
from mr_slam_descriptors.numerics.rotations import exp_so3
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.optimisation.bundle import Bundle, update_landmarks
from mr_slam_descriptors.server.optimisation.imu_factors import ACCELEROMETER_ROWS, ImuFactors
from mr_slam_descriptors.server.optimisation.noise_scales import ACCELEROMETER, OWN_ODOMETRY, rescale_noise
from mr_slam_descriptors.server.optimisation.odometry_factors import (
    ODOMETRY_ERROR_DEVIATIONS,
    OdometryFactors,
)
from mr_slam_descriptors.server.optimisation.pose_factors import (
    gravity_factors,
    prior_factors,
    retract,
)
from mr_slam_descriptors.server.optimisation.reprojection import (
    POSE,
    Cameras,
    Observations,
    add_schur_complement,
    measure_rays,
    triangulate,
)

# Like the built-in `map`. An executor's `map` shares the landmarks out among its threads.
ShareOut = Callable[..., Iterable[Any]]
PARTS = 2

# What a calibration may miss: the extrinsics in rad and m, and the terms of the lens error.
_EXTRINSICS_DEVIATIONS = np.repeat([0.005, 0.01], 3)
_LENS_DEVIATIONS = np.array([0.003, 0.003, 0.003, 0.003, 0.01, 0.005])
_CALIBRATION = {
    "extrinsics_error": _EXTRINSICS_DEVIATIONS,
    "lens_error": _LENS_DEVIATIONS,
    "odometry_error": ODOMETRY_ERROR_DEVIATIONS,
}
_FIRST_BIAS_DEVIATIONS = np.repeat([0.05, 0.5], 3)  # rad/s, m/s²
# One camera's ranges repeat the odometry's scale, so they only hold landmarks without parallax.
_LITTLE_PARALLAX_RAD, _LOOSE_RANGE_ERROR = 0.01, 0.5
# The damping is as weak as a prior of 10 m. It only fixes what nothing measures.
_DAMPING = 0.01
_FACTOR_KERNEL_WIDTH = (
    5.0  # deviations; the odometry has a few bad steps, most of them at its start
)
_STEP_SHARES = (1.0, 0.3)  # tried in turn, until the cost falls
_CONVERGED_SHARE = 2e-4  # of the cost


@dataclass(frozen=True)
class _State:
    T_map_imu: np.ndarray  # (K, 4, 4)
    v_map: np.ndarray  # (K, 3)
    biases: np.ndarray  # (K, 6)
    calibration: np.ndarray  # (sessions, 3, 6): in the order of `_CALIBRATION`
    points: np.ndarray  # (landmarks, 3)


@dataclass(frozen=True)
class _Linearisation:
    state: _State
    cameras: Cameras
    rays: np.ndarray
    factors: list[Factors]
    cost: float


def bundle_adjust(
    atlas: Atlas,
    free: np.ndarray,
    kernel_widths: Iterable[float],
    share_out: ShareOut = map,
    local: bool = False,
) -> None:
    """Adjust the `free` keyframes, which must be sorted and in one map.

    There is one Gauss-Newton step for each width of the Cauchy kernel, or fewer if it converges.
    `local` says that they are the newest keyframes of a session.
    """
    problem, current, last_width = _Problem(atlas, free, share_out, local), None, None
    state = problem.start
    for width in kernel_widths:
        if current is None or width != last_width:
            current, last_width = problem.linearise(state, width), width
        step = problem.solve(current, width)
        if not np.isfinite(step).all():
            raise np.linalg.LinAlgError("the normal equations are singular")
        trials = (
            problem.linearise(problem.moved(state, share * step), width) for share in _STEP_SHARES
        )
        cost = current.cost
        current = next((trial for trial in trials if trial.cost < cost), current)
        state = current.state
        if width <= 1 and current.cost >= (1 - _CONVERGED_SHARE) * cost:
            break
    problem.write_back(state)


def _robustified(factors: Factors) -> tuple[Factors, float]:
    """Weight the factors by a wide Cauchy kernel, and return them with their cost."""
    squared = np.square(factors.residuals).sum(axis=1) / _FACTOR_KERNEL_WIDTH**2
    roots = np.sqrt(cauchy_weight(squared))[:, None]
    weighted = Factors(
        factors.blocks, roots[:, None] * factors.jacobians, roots * factors.residuals
    )
    return weighted, _FACTOR_KERNEL_WIDTH**2 * float(cauchy_cost(squared).sum())


class _Problem:
    def __init__(self, atlas: Atlas, free: np.ndarray, share_out: ShareOut, local: bool) -> None:
        self._atlas, self._share_out, self._local = atlas, share_out, local
        parents = atlas.keyframes["parent"]
        children = free if local else np.union1d(free, np.flatnonzero(np.isin(parents, free)))
        children = children[parents[children] != NONE]
        self._landmarks = atlas.landmarks_of(free)
        shared = self._landmarks[atlas.landmarks["observations"][self._landmarks] > 1]
        ends = np.concatenate([free, children, parents[children]])
        self._bundle = Bundle(atlas, shared, ends, keep_from=free[0] if local else len(parents))
        keyframes = self._bundle.keyframes
        self._rows = rows = atlas.keyframes.rows.take(keyframes)
        self._sessions, self._session_of = np.unique(rows["session"], return_inverse=True)
        self._free = keyframes.searchsorted(free)
        self._whole_map = len(free) == len(keyframes)

        self._odometry = OdometryFactors(atlas, children, keyframes)
        steps = self._odometry.edges
        inertial = rows["imu"]["period_s"][steps.b] > 0
        a, b = steps.a[inertial], steps.b[inertial]
        noise_scales = atlas.sessions["accelerometer_noise_scale"][rows["session"][b]]
        self._imu = ImuFactors(a, b, rows["imu"][b], noise_scales)
        self._number_blocks(calibrate=self._whole_map and not local)

        calibration = [atlas.sessions[name][self._sessions] for name in _CALIBRATION]
        v_map = np.einsum("nij,nj->ni", rows["T_map_imu"][:, :3, :3], rows["v_imu"])
        self.start = _State(
            rows["T_map_imu"].copy(),
            v_map,
            rows["bias"],
            np.stack(calibration, axis=1),
            self._bundle.points,
        )
        self._parts = list(
            self._bundle.parts(self._range_weights(), 1 if share_out is map else PARTS)
        )
        self._layout: Layout | None = None

    def _number_blocks(self, calibrate: bool) -> None:
        """Number the free variables: the poses, velocities and biases, and then the sessions'."""
        has_imu = np.zeros(len(self._rows), bool)
        has_imu[self._imu.a] = has_imu[self._imu.b] = True
        solved = np.zeros((len(self._rows) + len(self._sessions), 3), bool)
        solved[self._free, POSE] = True
        solved[self._free, 1:] = has_imu[self._free, None]
        solved[len(self._rows) :] = calibrate
        self._block_count = int(solved.sum())
        blocks = np.full(solved.shape, FIXED)
        blocks[solved] = np.arange(self._block_count)
        self._blocks, self._session_blocks = np.split(blocks, [len(self._rows)])
        self._without_imu = self._free[~has_imu[self._free]]
        self._first_with_imu = self._imu.a[self._rows["imu"]["period_s"][self._imu.a] == 0]

    def _range_weights(self) -> np.ndarray:
        bundle, counts = self._bundle, np.diff(self._bundle.starts)
        if not len(counts):
            return np.zeros(0)
        observations = Observations(bundle.rows, np.zeros(0), bundle.starts)
        rays = np.empty((len(bundle.rows), 3))
        measure_rays(self._cameras(self.start), observations, bundle.points, rays)
        spans = np.maximum.reduceat(rays, bundle.starts[:-1]) - np.minimum.reduceat(
            rays, bundle.starts[:-1]
        )
        loose = np.repeat(np.linalg.norm(spans, axis=1) < _LITTLE_PARALLAX_RAD, counts)
        mono = (loose & bundle.rows["starts_track"]) / _LOOSE_RANGE_ERROR
        return np.where(bundle.stereo, bundle.range_weights(), mono)

    def _cameras(self, state: _State) -> Cameras:
        T_imu_cam = self._atlas.sessions["T_imu_cam"][self._sessions] @ from_vector(
            state.calibration[:, 0]
        )
        return Cameras(
            state.T_map_imu,
            state.T_map_imu @ T_imu_cam[self._session_of],
            state.calibration[self._session_of, 1],
            np.column_stack([self._blocks[:, POSE], self._session_blocks[self._session_of, :2]]),
        )

    def linearise(self, state: _State, kernel_width: float) -> _Linearisation:
        """Triangulate the state's landmarks in place, and linearise the other factors."""
        cameras, widths = self._cameras(state), np.array([3 * kernel_width, kernel_width])
        rays = np.empty((len(self._bundle.rows), 3))

        def fit(part: tuple[slice, Observations]) -> float:
            points = state.points[part[0]]
            measure_rays(cameras, part[1], points, rays)
            return triangulate(
                cameras, part[1], rays, points, np.empty((len(points), 3, 3)), widths
            )

        cost, factors = sum(self._share_out(fit, self._parts)), self._factors(state)
        factors, others_cost = zip(*map(_robustified, factors), strict=True)
        cost += sum(others_cost)
        return _Linearisation(state, cameras, rays, factors, cost)

    def _factors(self, state: _State) -> list[Factors]:
        poses, own_sessions = self._blocks[:, POSE], self._session_of
        odometry_errors = state.calibration[own_sessions, 2], self._session_blocks[own_sessions, 2]
        factors = [self._odometry.linearise(state.T_map_imu, poses, *odometry_errors)]
        if len(self._imu.a):
            factors.append(
                self._imu.linearise(state.T_map_imu, state.v_map, state.biases, self._blocks)
            )
        if len(first := self._first_with_imu):
            factors.append(
                prior_factors(state.biases[first], _FIRST_BIAS_DEVIATIONS, self._blocks[first, 2])
            )
        if len(level := self._without_imu):
            factors.append(
                gravity_factors(
                    state.T_map_imu[level], self._rows["T_odom_imu"][level, 2, :3], poses[level]
                )
            )
        if self._session_blocks[0, 0] != FIXED:
            factors += [
                prior_factors(state.calibration[:, kind], deviations, self._session_blocks[:, kind])
                for kind, deviations in enumerate(_CALIBRATION.values())
            ]
        return factors

    def solve(self, at: _Linearisation, kernel_width: float) -> np.ndarray:
        if self._layout is None:
            observed = (
                at.cameras.blocks[self._bundle.rows["keyframe"]].ravel(),
                3 * self._bundle.starts,
            )
            cliques = [observed, *(cliques_of(each.blocks) for each in at.factors)]
            self._layout = plan_layout(self._block_count, cliques)
        layout = self._layout

        def eliminate(part: tuple[slice, Observations]) -> NormalEquations:
            own, points = NormalEquations(layout), at.state.points[part[0]]
            add_schur_complement(
                at.cameras, part[1], at.rays, points, kernel_width, layout, own.panels, own.gradient
            )
            return own

        equations, *others = self._share_out(eliminate, self._parts)
        for other in others:
            equations.panels += other.panels
            equations.gradient += other.gradient
        for factors in at.factors:
            equations.add(factors)
        return equations.solve(_DAMPING)

    def moved(self, state: _State, step: np.ndarray) -> _State:
        step = np.vstack([step, np.zeros(6)])  # FIXED indexes this last row
        poses, velocities, biases = step[self._blocks].swapaxes(0, 1)
        # Each landmark starts by following one of its observers.
        observers = self._bundle.rows["keyframe"][self._bundle.starts[:-1]]
        centres, turns = state.T_map_imu[observers, :3, 3], exp_so3(poses[:, :3])[observers]
        points = (
            np.einsum("nij,nj->ni", turns, state.points - centres) + centres + poses[observers, 3:]
        )
        return _State(
            retract(state.T_map_imu, poses),
            state.v_map + velocities[:, :3],
            state.biases + biases,
            state.calibration + step[self._session_blocks],
            points,
        )

    def write_back(self, state: _State) -> None:
        """Store the result. A whole map stays in place as a whole, so that its frame lasts."""
        atlas, keyframes = self._atlas, self._bundle.keyframes
        T_kept_map = np.eye(4)
        if self._whole_map:
            T_kept_map = fit_level_alignment(self.start.T_map_imu, state.T_map_imu)
        atlas.keyframes["T_map_imu"][keyframes] = T_kept_map @ state.T_map_imu
        atlas.keyframes["v_imu"][keyframes] = np.einsum(
            "nji,nj->ni", state.T_map_imu[:, :3, :3], state.v_map
        )
        atlas.keyframes["bias"][keyframes] = state.biases
        for kind, name in enumerate(_CALIBRATION):
            atlas.sessions[name][self._sessions] = state.calibration[:, kind]
        if not self._local:
            self._rescale_noise(state)
        update_landmarks(atlas, self._bundle.landmarks, transform(T_kept_map, state.points))

    def _rescale_noise(self, state: _State) -> None:
        sessions, session_of = self._atlas.sessions, self._rows["session"]
        odometry, *others = self._factors(state)
        own = self._odometry.external
        rescale_noise(OWN_ODOMETRY, sessions["odometry_noise_scale"], session_of[self._odometry.edges.b[own]], odometry.residuals[own])
        if len(self._imu.b):
            rescale_noise(ACCELEROMETER, sessions["accelerometer_noise_scale"], session_of[self._imu.b], others[0].residuals[:, ACCELEROMETER_ROWS])
