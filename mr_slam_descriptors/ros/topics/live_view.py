"""Publishes the maps on standard topics, for RViz. A topic without a subscriber costs nothing."""

import time
from array import array
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np
from geometry_msgs.msg import Point
from nav_msgs.msg import Path
from rclpy.publisher import Publisher
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from mr_slam_descriptors.numerics.geometry import Trajectory, to_row
from mr_slam_descriptors.numerics.tables import at_most
from mr_slam_descriptors.results.maps import Map, read_maps
from mr_slam_descriptors.results.naming import number_of, robot_of
from mr_slam_descriptors.results.palette import robot_colours
from mr_slam_descriptors.ros.nodes.runner import NodeRunner
from mr_slam_descriptors.ros.topics import conversions, names
from mr_slam_descriptors.runtime.mapping_thread import MappingThread
from mr_slam_descriptors.server.server import Server

# The view is drawn on the mapping thread. A large map is drawn less often, so
# that drawing takes no more than this share of that thread's time.
_MAX_TIME_SHARE = 0.1
_MIN_PERIOD_S = 1.0
# Larger maps are subsampled to these counts. Higher ones show more detail, and take longer to draw.
_MAX_POSES, _MAX_LOOPS, _MAX_LANDMARKS = 2000, 2000, 100_000

_PATH_WIDTH_M, _LOOP_WIDTH_M, _LABEL_HEIGHT_M = 0.04, 0.008, 0.4
_LOOP_COLOUR = (0.9, 0.9, 0.9)


class LiveView:
    """Publishes the server's trajectories, loops and landmarks."""

    def __init__(self, runner: NodeRunner, server: Server) -> None:
        self._runner, self._server = runner, server
        self._node = node = runner.node
        self._paths = node.create_publisher(MarkerArray, names.PATHS, 1)
        self._loops = node.create_publisher(Marker, names.LOOPS, 1)
        self._landmarks = node.create_publisher(PointCloud2, names.LANDMARKS, 1)
        self._robot_paths: dict[str, Publisher] = {}
        self._due_s = 0.0

    @contextmanager
    def publishing(self, mapping: MappingThread) -> Iterator[None]:
        """Have the mapping thread publish the view periodically, while the context lasts."""
        drawing: Future[None] | None = None

        def draw(subscribed: list[Publisher]) -> None:
            start_s = time.monotonic()
            self._draw(subscribed)
            self._due_s = start_s + (time.monotonic() - start_s) / _MAX_TIME_SHARE

        def draw_if_due() -> None:
            nonlocal drawing
            subscribed, idle = self._subscribed(), not drawing or drawing.done()
            if subscribed and idle and time.monotonic() >= self._due_s:
                drawing = mapping.submit(lambda: draw(subscribed))

        with self._runner.timer(_MIN_PERIOD_S, draw_if_due):
            yield

    def publish(self) -> None:
        """Publish the current maps now. The mapping thread must not be running."""
        if subscribed := self._subscribed():
            self._draw(subscribed)

    def _subscribed(self) -> list[Publisher]:
        """Give each new robot a publisher, and return the publishers that have a subscriber."""
        for robot in self._server.ingest.robots.keys() - self._robot_paths.keys():
            self._robot_paths[robot] = self._node.create_publisher(Path, f"{robot}/{names.PATH}", 1)
        publishers = [self._paths, self._loops, self._landmarks, *self._robot_paths.values()]
        return [each for each in publishers if each.get_subscription_count()]

    def _draw(self, subscribed: list[Publisher]) -> None:
        with self._server.mapper.stages("live_view"):
            if maps := read_maps(self._server):
                self._publish(maps, subscribed)

    def _publish(self, maps: list[Map], subscribed: list[Publisher]) -> None:
        header = Header(frame_id=names.MAP_FRAME, stamp=self._node.get_clock().now().to_msg())
        paths = {name: path for each in maps for name, path in each.trajectories.items()}
        if self._paths in subscribed:
            self._paths.publish(_path_markers(header, paths))
        if self._loops in subscribed:
            ends = at_most(np.concatenate([each.loops for each in maps]), _MAX_LOOPS)
            marker = _marker(header, "loops", Marker.LINE_LIST, _LOOP_COLOUR, _LOOP_WIDTH_M)
            marker.points = _points(ends.reshape(-1, 3))
            self._loops.publish(marker)
        if self._landmarks in subscribed:
            points = np.concatenate([each.landmarks for each in maps])
            self._landmarks.publish(_cloud(header, at_most(points, _MAX_LANDMARKS)))
        # A robot that has been in several maps is now in the last of them.
        newest = {robot_of(name): paths[name] for name in sorted(paths, key=number_of)}
        for robot, publisher in self._robot_paths.copy().items():
            if publisher in subscribed and robot in newest:
                publisher.publish(_path(header, newest[robot]))


def _path(header: Header, path: Trajectory) -> Path:
    stamps_ns = at_most(path.stamps_ns, _MAX_POSES).tolist()
    rows = to_row(at_most(path.poses, _MAX_POSES)).tolist()
    poses = [
        conversions.pose_message(stamp_ns, row, header.frame_id)
        for stamp_ns, row in zip(stamps_ns, rows, strict=True)
    ]
    return Path(header=header, poses=poses)


def _path_markers(header: Header, paths: dict[str, Trajectory]) -> MarkerArray:
    """Draw each trajectory as a line in its robot's colour, with its name at its end."""
    colours = robot_colours({robot_of(name) for name in paths})
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for name, path in paths.items():
        colour = colours[robot_of(name)]
        line = _marker(header, name, Marker.LINE_STRIP, colour, _PATH_WIDTH_M)
        line.points = _points(at_most(path.poses[:, :3, 3], _MAX_POSES))
        label = _marker(header, name, Marker.TEXT_VIEW_FACING, colour, 0.0)
        label.id = 1  # the line has id 0 in the same namespace
        label.text = name
        label.scale.z = _LABEL_HEIGHT_M
        label.pose.position = line.points[-1]
        markers += [line, label]
    return MarkerArray(markers=markers)


def _marker(
    header: Header, name: str, kind: int, colour: tuple[float, float, float], width_m: float
) -> Marker:
    red, green, blue = colour
    marker = Marker(header=header, ns=name, type=kind)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    marker.scale.x = width_m
    return marker


def _points(positions: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in positions.tolist()]


def _cloud(header: Header, points: np.ndarray) -> PointCloud2:
    cloud = PointCloud2(header=header, height=1, width=len(points), point_step=12, is_dense=True)
    cloud.fields = [
        PointField(name=axis, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, axis in enumerate("xyz")
    ]
    cloud.row_step = cloud.point_step * len(points)
    cloud.data = array("B", points.astype("<f4").tobytes())
    return cloud
