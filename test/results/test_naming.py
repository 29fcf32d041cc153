import pytest

from mr_slam_descriptors.results import naming
from mr_slam_descriptors.results.naming import TumFileName


@pytest.mark.parametrize(("number", "suffix"), [(1, ""), (2, ".2"), (10, ".10")])
def test_numbered_names_are_parsed_as_they_were_made(number, suffix):
    name = naming.numbered("r_2", number)
    assert (name, naming.robot_of(name), naming.number_of(name)) == (f"r_2{suffix}", "r_2", number)
    trajectory, odometry = (
        naming.trajectory_file(name),
        naming.pose_file("r_2", naming.ODOMETRY, number),
    )
    assert (trajectory, odometry) == (f"r_2{suffix}.tum", f"r_2.odometry{suffix}.tum")
    assert naming.parse_tum_file(trajectory) == TumFileName("r_2", kind=None)
    assert naming.parse_tum_file(odometry) == TumFileName("r_2", kind=naming.ODOMETRY)
    map_files = naming.landmark_file(number), naming.pose_graph_file(number)
    assert map_files == (f"map{suffix}.ply", f"map{suffix}.g2o")
    assert all(map(naming.is_map_file, map_files))


@pytest.mark.parametrize("name", ["ada.old.tum", "ada.tum.bak", "map.old.ply", "my_map.ply"])
def test_the_users_own_files_are_not_taken_for_results(name):
    assert naming.parse_tum_file(name) is None
    assert not naming.is_map_file(name)
