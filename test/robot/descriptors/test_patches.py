import numpy as np
from scipy.spatial.transform import Rotation

from mr_slam_descriptors.numerics.geometry import inverse, pose, transform
from mr_slam_descriptors.numerics.pyramid import build_pyramid
from mr_slam_descriptors.robot.descriptors.patches import cut_patches, patch_sides_m
from mr_slam_descriptors.robot.descriptors.student import Student
from mr_slam_descriptors.share import STUDENT
from mr_slam_descriptors.simulation.sensing import pixel_rays, simulated_rig
from mr_slam_descriptors.simulation.world import World


def test_a_wall_gives_the_same_bits_from_another_range_and_roll():
    camera, world = simulated_rig(1).cameras[0], World.generate(0)
    world = World(world.boxes[:1], world.paintings)
    wall = np.array([[7.0, y, z] for y in np.linspace(-0.8, 0.8, 5) for z in (1.4, 2.0, 2.6)])
    codes = []
    for x_m, roll_rad in ((4.0, 0.0), (2.5, 1.0)):
        R_world_imu = Rotation.from_rotvec([roll_rad, 0, 0]).as_matrix()
        T_world_cam = pose(R_world_imu, np.array([x_m, 0, 2])) @ camera.T_imu_cam
        pyramid = build_pyramid(world.render(T_world_cam, pixel_rays(camera)))
        p_cam, sides_m = transform(inverse(T_world_cam), wall), np.full(len(wall), 0.5)
        patches = cut_patches(pyramid, camera, T_world_cam[2, :3], p_cam, sides_m)
        codes.append(np.unpackbits(Student(STUDENT).describe(patches), axis=1))
    bits = (codes[0][:, None] != codes[1]).sum(axis=2)
    assert np.diag(bits).max() <= 10
    assert (bits.argmin(axis=1) == np.arange(len(wall))).all()


def test_nearby_ranges_share_a_size_and_every_patch_spans_a_usable_angle():
    ranges_m = np.geomspace(0.3, 50, 200)
    sides_m = patch_sides_m(ranges_m)
    assert len(set(sides_m)) <= 9
    assert (sides_m / ranges_m).min() > 0.05
    assert (sides_m / ranges_m).max() < 0.2
