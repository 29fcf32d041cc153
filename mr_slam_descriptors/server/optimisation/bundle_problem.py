"""The variables and the factors of a visual-inertial bundle adjustment.

The variables are the poses, velocities and biases of some keyframes, and the landmarks that they
observe. If the keyframes are a whole map, each session's calibration is a variable too.
"""

from dataclasses import dataclass

import numpy as np

from mr_slam_descriptors.numerics.geometry import from_vector, transform
from mr_slam_descriptors.numerics.normal_equations import FIXED, Factors
from mr_slam_descriptors.numerics.rotations import exp_so3
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.map.tables import NONE
from mr_slam_descriptors.server.optimisation.bundle import Bundle, update_landmarks
from mr_slam_descriptors.server.optimisation.gauge import hold_frame
from mr_slam_descriptors.server.optimisation.imu_factors import ACCELEROMETER_ROWS, ImuFactors
from mr_slam_descriptors.server.optimisation.noise_scales import (
    ACCELEROMETER,
    OWN_ODOMETRY,
    rescale_noise,
)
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
    measure_rays,
)

# These are the priors on the calibration's errors: the extrinsics in rad and m, and the terms of
# the lens error. Wider ones mend a worse calibration, but let a short session overfit.
_EXTRINSICS_DEVIATIONS = np.repeat([0.005, 0.01], 3)
_LENS_DEVIATIONS = np.array([0.003, 0.003, 0.003, 0.003, 0.01, 0.005])
_CALIBRATION = {
    "extrinsics_error": _EXTRINSICS_DEVIATIONS,
    "lens_error": _LENS_DEVIATIONS,
    "odometry_error": ODOMETRY_ERROR_DEVIATIONS,
}
# This loose prior holds the biases of a chain of IMU factors whose motion does not reveal them.
_FIRST_BIAS_DEVIATIONS = np.repeat([0.05, 0.5], 3)  # rad/s, m/s²
# One camera's ranges repeat the odometry's scale, so they only hold landmarks without parallax.
_LITTLE_PARALLAX_RAD, _LOOSE_RANGE_ERROR = 0.01, 0.5


@dataclass(frozen=True)
class State:
    """The values of the variables, and of the fixed keyframes."""

    T_map_imu: np.ndarray  # (K, 4, 4)
    v_map: np.ndarray  # (K, 3)
    biases: np.ndarray  # (K, 6)
    calibration: np.ndarray  # (sessions, 3, 6): in the order of `_CALIBRATION`
    points: np.ndarray  # (landmarks, 3)


class BundleProblem:
    """A copy of the part of the map that is adjusted, with the fixed keyframes around it."""

    def __init__(self, atlas: Atlas, free: np.ndarray, local: bool) -> None:
        """`free` must be sorted. With `local`, they are the newest keyframes of a session."""
        self._atlas, self._local = atlas, local
        parents = atlas.keyframes["parent"]
        children = free if local else np.union1d(free, np.flatnonzero(np.isin(parents, free)))
        children = children[parents[children] != NONE]
        landmarks = atlas.landmarks_of(free)
        shared = landmarks[atlas.landmarks["observations"][landmarks] > 1]
        ends = np.concatenate([free, children, parents[children]])
        self.bundle = Bundle(atlas, shared, ends, keep_from=free[0] if local else len(parents))
        keyframes = self.bundle.keyframes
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
        self.start = State(
            rows["T_map_imu"].copy(),
            v_map,
            rows["bias"],
            np.stack(calibration, axis=1),
            self.bundle.points,
        )

    def _number_blocks(self, calibrate: bool) -> None:
        """Give each free variable a block of the normal equations.

        A keyframe has up to three: its pose, velocity and bias. So has a session, one for each
        entry of `_CALIBRATION`.
        """
        has_imu = np.zeros(len(self._rows), bool)
        has_imu[self._imu.a] = has_imu[self._imu.b] = True
        solved = np.zeros((len(self._rows) + len(self._sessions), 3), bool)
        solved[self._free, POSE] = True
        solved[self._free, 1:] = has_imu[self._free, None]
        solved[len(self._rows) :] = calibrate
        self.block_count = int(solved.sum())
        blocks = np.full(solved.shape, FIXED)
        blocks[solved] = np.arange(self.block_count)
        self._blocks, self._session_blocks = np.split(blocks, [len(self._rows)])
        self._without_imu = self._free[~has_imu[self._free]]
        self._first_with_imu = self._imu.a[self._rows["imu"]["period_s"][self._imu.a] == 0]

    def range_weights(self) -> np.ndarray:
        """Return the inverse deviation of each observation's log range."""
        bundle, counts = self.bundle, np.diff(self.bundle.starts)
        if not len(counts):
            return np.zeros(0)
        observations = Observations(bundle.rows, np.zeros(0), bundle.starts)
        rays = np.empty((len(bundle.rows), 3))
        measure_rays(self.cameras(self.start), observations, bundle.points, rays)
        # The spread of a landmark's rays is its parallax.
        firsts = bundle.starts[:-1]
        spans = np.maximum.reduceat(rays, firsts) - np.minimum.reduceat(rays, firsts)
        loose = np.repeat(np.linalg.norm(spans, axis=1) < _LITTLE_PARALLAX_RAD, counts)
        mono = (loose & bundle.rows["starts_track"]) / _LOOSE_RANGE_ERROR
        return np.where(bundle.stereo, bundle.range_weights(), mono)

    def cameras(self, state: State) -> Cameras:
        """Return each keyframe's camera at this state, with the blocks of its variables."""
        extrinsics_errors = from_vector(state.calibration[:, 0])
        T_imu_cam = self._atlas.sessions["T_imu_cam"][self._sessions] @ extrinsics_errors
        return Cameras(
            state.T_map_imu,
            state.T_map_imu @ T_imu_cam[self._session_of],
            state.calibration[self._session_of, 1],
            np.column_stack([self._blocks[:, POSE], self._session_blocks[self._session_of, :2]]),
        )

    def factors(self, state: State) -> list[Factors]:
        """Linearise all the factors but the observations: the odometry's first, then the IMU's."""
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

    def moved(self, state: State, step: np.ndarray) -> State:
        """Apply a step (blocks, 6) to a state."""
        step = np.vstack([step, np.zeros(6)])  # FIXED indexes this last row
        poses, velocities, biases = step[self._blocks].swapaxes(0, 1)
        # Each landmark starts by following one of its observers.
        observers = self.bundle.rows["keyframe"][self.bundle.starts[:-1]]
        centres = state.T_map_imu[observers, :3, 3]
        turns = exp_so3(poses[:, :3])[observers]
        offsets = np.einsum("nij,nj->ni", turns, state.points - centres)
        points = offsets + centres + poses[observers, 3:]
        return State(
            retract(state.T_map_imu, poses),
            state.v_map + velocities[:, :3],
            state.biases + biases,
            state.calibration + step[self._session_blocks],
            points,
        )

    def write_back(self, state: State) -> None:
        """Store the result. A whole map has no fixed keyframe, so align it with its old poses."""
        atlas, keyframes = self._atlas, self.bundle.keyframes
        if self._whole_map:
            T_kept_map = hold_frame(atlas, keyframes, state.T_map_imu)
        else:
            T_kept_map = np.eye(4)
            atlas.keyframes["T_map_imu"][keyframes] = state.T_map_imu
        atlas.keyframes["v_imu"][keyframes] = np.einsum(
            "nji,nj->ni", state.T_map_imu[:, :3, :3], state.v_map
        )
        atlas.keyframes["bias"][keyframes] = state.biases
        for kind, name in enumerate(_CALIBRATION):
            atlas.sessions[name][self._sessions] = state.calibration[:, kind]
        if not self._local:
            self._rescale_noise(state)
        update_landmarks(atlas, self.bundle.landmarks, transform(T_kept_map, state.points))

    def _rescale_noise(self, state: State) -> None:
        """Update the sessions' noise scales from the residuals at this state."""
        sessions, session_of = self._atlas.sessions, self._rows["session"]
        odometry, *others = self.factors(state)
        own = self._odometry.external
        rescale_noise(
            OWN_ODOMETRY,
            sessions["odometry_noise_scale"],
            session_of[self._odometry.edges.b[own]],
            odometry.residuals[own],
        )
        if len(self._imu.b):
            rescale_noise(
                ACCELEROMETER,
                sessions["accelerometer_noise_scale"],
                session_of[self._imu.b],
                others[0].residuals[:, ACCELEROMETER_ROWS],
            )
