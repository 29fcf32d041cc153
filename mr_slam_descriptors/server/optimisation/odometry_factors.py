"""The relative poses between keyframes and their parents, as bundle adjustment uses them.

The odometry saw more frames and tracks than were sent, so its steps count, though loosely.
A robot's own odometry also gets four unknown errors for each session: its scale, and its yaw
drift for each metre driven, each radian turned and each second.
"""

import numpy as np

from mr_slam_descriptors.numerics.normal_equations import Factors
from mr_slam_descriptors.numerics.rotations import log_so3
from mr_slam_descriptors.server.map.atlas import Atlas
from mr_slam_descriptors.server.optimisation.pose_factors import Edges, edge_factors, whitening

# Worn wheels and a wrong wheel base are off by a few percent. The last two terms are unused.
ODOMETRY_ERROR_DEVIATIONS = np.array([0.015, 0.005, 0.03, 0.005, 1.0, 1.0])

# With one camera, the steps share one error of scale, which they would together impose on the map.
# So a step's length gets this share as a further standard deviation. At 0.5, the images' own drift
# of scale doubled the live error in a warehouse.
_MONO_STRETCH = 0.2
# Where the map shows that the odometry's scale has drifted, its lengths count less still. Such an
# error lasts for some dozens of steps, and this is about the square root of their number.
_STRETCH_PER_SCALE_ERROR = 6.0
_LEAST_STEP_M = 0.05  # a shorter step says nothing of the scale
# Fewer observations than this hold the scale less well, so the odometry's lengths then count more.
_AMPLE_OBSERVATIONS_PER_S = 300
# So does an accelerometer with more noise than this, in m/s²/sqrt(Hz). With loose lengths, such a
# map would shrink, because that also shrinks its disagreement with the steps' directions.
_QUIET_ACCELEROMETER = 0.01


def parent_edges(atlas: Atlas, keyframes: np.ndarray, stretch: np.ndarray | float) -> Edges:
    """Return the edges from the keyframes' parents.

    `stretch` is a further standard deviation along each step, as a share of its length.
    """
    T_parent_imu = atlas.keyframes["T_parent_imu"][keyframes]
    covariances = np.repeat(atlas.keyframes["variances"][keyframes], 3, axis=1)[:, None] * np.eye(6)
    along = np.einsum("nji,nj->ni", T_parent_imu[:, :3, :3], T_parent_imu[:, :3, 3])
    along *= np.reshape(stretch, (-1, 1))
    covariances[:, 3:, 3:] += along[:, :, None] * along[:, None, :]
    return Edges(atlas.keyframes["parent"][keyframes], keyframes, T_parent_imu, covariances)


class OdometryFactors:
    """Each factor ties two poses and the errors of their session's own odometry."""

    def __init__(self, atlas: Atlas, children: np.ndarray, keyframes: np.ndarray) -> None:
        """Make one factor for each of `children`. Poses come in the order of `keyframes`."""
        rows = atlas.keyframes.rows.take(children)
        periods_s = 1e-9 * (rows["stamp_ns"] - atlas.keyframes["stamp_ns"][rows["parent"]])
        ample = (_AMPLE_OBSERVATIONS_PER_S * periods_s).clip(1)
        mapped = atlas.T_a_b(rows["parent"], children)[:, :3, 3]
        lengths_m = np.linalg.norm(rows["T_parent_imu"][:, :3, 3], axis=1)
        scale_errors = (np.linalg.norm(mapped, axis=1) - lengths_m) / lengths_m.clip(_LEAST_STEP_M)
        stretch = np.hypot(_MONO_STRETCH, _STRETCH_PER_SCALE_ERROR * scale_errors)
        stretch *= (rows["observations"] / ample).clip(0, 1) ** 2
        stretch *= _QUIET_ACCELEROMETER / rows["imu"]["noise"][:, 1].clip(_QUIET_ACCELEROMETER)
        monocular_inertial = ~rows["stereo"] & (rows["imu"]["period_s"] > 0)
        edges = parent_edges(atlas, children, np.where(monocular_inertial, stretch, 0.0))
        a, b = keyframes.searchsorted(edges.a), keyframes.searchsorted(edges.b)
        self.edges = Edges(a, b, edges.T_a_b, edges.covariances)
        self.external = rows["by_odometry"] & atlas.sessions["external"][rows["session"]]
        scales = np.where(self.external, atlas.sessions["odometry_noise_scale"][rows["session"]], 1)
        self._whitening = whitening(edges.covariances) / scales[:, None, None]

        R_parent_imu, step = edges.T_a_b[:, :3, :3], edges.T_a_b[:, :3, 3]
        up_imu = rows["T_odom_imu"][:, 2, :3]
        turns_rad = np.einsum("ni,ni->n", log_so3(R_parent_imu), up_imu)
        causes = np.column_stack([np.linalg.norm(step, axis=1), turns_rad, periods_s])
        # The residuals are linear in the errors: the scale, and then the three drifts of yaw.
        error_jacobians = np.zeros((len(rows), 6, 6))
        # The scale acts on the map's step. On the measured one, it would also shrink the noise.
        error_jacobians[:, 3:, 0] = -np.einsum("nji,nj->ni", R_parent_imu, mapped)
        error_jacobians[:, :3, 1:4] = -up_imu[:, :, None] * causes[:, None, :]
        error_jacobians[~self.external] = 0
        self._error_jacobians = self._whitening @ error_jacobians

    def linearise(
        self,
        T_map_imu: np.ndarray,
        pose_blocks: np.ndarray,
        errors: np.ndarray,
        error_blocks: np.ndarray,
    ) -> Factors:
        """Linearise the factors. `errors` (K, 6) and `error_blocks` (K,) are by keyframe."""
        plain = edge_factors(self.edges, self._whitening, T_map_imu, pose_blocks)
        b = self.edges.b
        return Factors(
            np.column_stack([plain.blocks, error_blocks[b]]),
            np.concatenate([plain.jacobians, self._error_jacobians], axis=2),
            plain.residuals + np.einsum("nij,nj->ni", self._error_jacobians, errors[b]),
        )
