"""The maps on standard topics, for RViz. Nothing is computed for a topic without a subscriber."""

import time
from array import array

import numpy as np
from geometry_msgs.msg import Point
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from mr_slam_descriptors.numerics.geometry import Trajectory, to_row
from mr_slam_descriptors.numerics.tables import at_most
from mr_slam_descriptors.results.maps import Map, read_maps
from mr_slam_descriptors.results.palette import robot_colours
from mr_slam_descriptors.ros.topics import conversions, names
from mr_slam_descriptors.server.server import Server

_LEAST_PERIOD_S, _MAX_SHARE = 1.0, 0.1  # of the receiving thread's time
_MAX_POSES, _MAX_LOOPS, _MAX_LANDMARKS = 2000, 2000, 100_000


class LiveView:
    def __init__(self, node: Node, server: Server) -> None:
        self._node, self._server, self._due_s = node, server, 0.0
        self._paths = node.create_publisher(MarkerArray, names.PATHS, 1)
        self._loops = node.create_publisher(Marker, names.LOOPS, 1)
        self._landmarks = node.create_publisher(PointCloud2, names.LANDMARKS, 1)
        self._own_paths: dict[str, Publisher] = {}

    def poll(self) -> None:
        if (start_s := time.monotonic()) >= self._due_s:
            self.publish()
            self._due_s = start_s + max(_LEAST_PERIOD_S, (time.monotonic() - start_s) / _MAX_SHARE)

    def publish(self) -> None:
        for robot in self._server.robots.keys() - self._own_paths.keys():
            self._own_paths[robot] = self._node.create_publisher(Path, f"{robot}/{names.PATH}", 1)
        publishers = [self._paths, self._loops, self._landmarks, *self._own_paths.values()]
        if not (heard := [each for each in publishers if each.get_subscription_count()]):
            return
        with self._server.stages("live_view"):
            if maps := read_maps(self._server):
                self._publish(maps, heard)

    def _publish(self, maps: list[Map], heard: list[Publisher]) -> None:
        header = Header(frame_id=names.MAP_FRAME, stamp=self._node.get_clock().now().to_msg())
        paths = {name: path for each in maps for name, path in each.trajectories.items()}
        if self._paths in heard:
            self._paths.publish(_path_markers(header, paths))
        if self._loops in heard:
            ends = at_most(np.concatenate([each.loops for each in maps]), _MAX_LOOPS)
            marker = _marker(header, "loops", Marker.LINE_LIST, (0.9, 0.9, 0.9), 0.008)
            marker.points = _points(ends.reshape(-1, 3))
            self._loops.publish(marker)
        if self._landmarks in heard:
            points = np.concatenate([each.landmarks for each in maps])
            self._landmarks.publish(_cloud(header, at_most(points, _MAX_LANDMARKS)))
        for name in sorted(paths, key=lambda name: int(name.partition(".")[2] or 1)):
            paths[name.partition(".")[0]] = paths[name]  # a robot's newest map is where it is now
        for robot, publisher in self._own_paths.items():
            if publisher in heard and robot in paths:
                publisher.publish(_path(header, paths[robot]))


def _path(header: Header, path: Trajectory) -> Path:
    stamps_ns, poses = (at_most(each, _MAX_POSES) for each in (path.stamps_ns, path.poses))
    rows = zip(stamps_ns.tolist(), to_row(poses).tolist(), strict=True)
    return Path(header=header, poses=[conversions.pose_message(*r, header.frame_id) for r in rows])


def _path_markers(header: Header, paths: dict[str, Trajectory]) -> MarkerArray:
    colours = robot_colours({name.partition(".")[0] for name in paths})
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for name, path in paths.items():
        colour = colours[name.partition(".")[0]]
        line = _marker(header, name, Marker.LINE_STRIP, colour, 0.04)
        line.points = _points(at_most(path.poses[:, :3, 3], _MAX_POSES))
        label = _marker(header, name, Marker.TEXT_VIEW_FACING, colour, 0.0)
        label.id, label.text, label.scale.z, label.pose.position = 1, name, 0.4, line.points[-1]
        markers += [line, label]
    return MarkerArray(markers=markers)


def _marker(
    header: Header, name: str, kind: int, colour: tuple[float, float, float], width_m: float
) -> Marker:
    red, green, blue = colour
    marker = Marker(header=header, ns=name, type=kind)
    marker.color, marker.scale.x = ColorRGBA(r=red, g=green, b=blue, a=1.0), width_m
    return marker


def _points(positions: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in positions.tolist()]


def _cloud(header: Header, points: np.ndarray) -> PointCloud2:
    cloud = PointCloud2(header=header, height=1, width=len(points), point_step=12, is_dense=True)
    cloud.fields = [
        PointField(name=axis, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, axis in enumerate("xyz")
    ]
    cloud.row_step, cloud.data = 12 * len(points), array("B", points.astype("<f4").tobytes())
    return cloud
