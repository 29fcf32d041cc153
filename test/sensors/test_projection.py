import numpy as np
import pytest

from mr_slam_descriptors.sensors.projection import Projection


def rays_at(degrees):
    """Unit rays at these angles from the axis, towards (0.6, 0.8) in the image."""
    angles = np.radians(degrees)
    return np.column_stack([0.6 * np.sin(angles), 0.8 * np.sin(angles), np.cos(angles)])


@pytest.mark.parametrize(
    ("projection", "degrees", "radius"),
    [
        (Projection(), 45, 1),
        # These two are the stereographic projection.
        (Projection("omni", xi=1), 120, np.tan(np.pi / 3)),
        (Projection("eucm", alpha=0.5), 120, 2 * np.tan(np.pi / 3)),
        # At 90 degrees, the moved point is (1, 0.75) and its distance is 1.25.
        (Projection("ds", xi=0.75, alpha=0.6), 90, 1 / (0.6 * 1.25 + 0.4 * 0.75)),
        (Projection("eucm", alpha=0.6, beta=1.21), 90, 1 / (0.6 * 1.1)),
    ],
)
def test_a_ray_lands_at_its_known_radius(projection, degrees, radius):
    points = projection.to_plane(3 * rays_at([degrees]))
    np.testing.assert_allclose(points, [[0.6 * radius, 0.8 * radius]])


@pytest.mark.parametrize(
    ("projection", "limit_degrees"),
    [
        (Projection("omni", xi=0.5), 120),
        (Projection("omni", xi=2), 120),
        (Projection("eucm", alpha=1 / 3), 120),
        (Projection("eucm", alpha=2 / 3, beta=3), 135),
        (Projection("ds", xi=1 / np.sqrt(3), alpha=2 / 3), 150),
        (Projection("ds", xi=-1 / np.sqrt(3), alpha=2 / 3), 90),
    ],
)
def test_a_projection_inverts_up_to_its_limit_and_gives_nan_past_it(projection, limit_degrees):
    rays = rays_at(np.linspace(0, limit_degrees - 0.1, 50))
    np.testing.assert_allclose(projection.from_plane(projection.to_plane(rays)), rays, atol=1e-9)
    assert np.isnan(projection.to_plane(rays_at(np.linspace(limit_degrees + 0.1, 180)))).all()


@pytest.mark.parametrize(
    ("projection", "radius"),
    [(Projection("omni", xi=3), 8**-0.5), (Projection("ds", xi=-0.2, alpha=0.625), 2)],
)
def test_a_point_outside_the_image_circle_has_no_ray(projection, radius):
    rays = projection.from_plane(np.array([[0.999 * radius, 0], [1.001 * radius, 0]]))
    assert np.isfinite(rays[0]).all()
    assert np.isnan(rays[1]).all()
