"""Builds the report's figures as Plotly's data and layout. Each is of bounded size."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.numerics.tables import at_most
from mr_slam_descriptors.results.error import errors_over_time, with_truths
from mr_slam_descriptors.results.maps import Map
from mr_slam_descriptors.results.naming import robot_of
from mr_slam_descriptors.results.palette import robot_colours
from mr_slam_descriptors.results.summary import Summary

Figure = dict[str, Any]

# These limits trade a figure's detail against the file's size and the speed at which it draws.
_MAX_LANDMARKS = 30_000
_MAX_LOOPS = 2000
_MAX_POSES = 1500  # of each trajectory
_MAX_BINS = 150  # of each robot's bandwidth
_MIN_BIN_S = 2  # shorter bins would show single keyframes instead of a rate
_MAX_LABELLED_ROBOTS = 15  # with more, the loop counts no longer fit in their cells
# Landmarks farther than this outside the trajectories' bounds would shrink the rest to a dot.
_LANDMARK_REACH_M = 8.0
_CAMERA = {"eye": {"x": 1.1, "y": 1.1, "z": 1.7}, "center": {"z": -0.2}}


class Figures:
    """The figures of one report, in all of which a robot has the same colour."""

    def __init__(self, summary: Summary) -> None:
        self._summary, self._names = summary, list(summary.robots)
        self._colours = {
            name: "rgb({:.0f},{:.0f},{:.0f})".format(*255 * np.array(colour))
            for name, colour in robot_colours(self._names).items()
        }

    def scene(self, shown: Map) -> Figure:
        """Plot a map's landmarks, loops and trajectories in 3D."""
        positions, points = shown.poses[:, :3, 3], shown.landmarks
        outside_m = np.maximum(positions.min(axis=0) - points, points - positions.max(axis=0))
        points = at_most(points[outside_m.max(axis=1) < _LANDMARK_REACH_M], _MAX_LANDMARKS)
        loops = at_most(shown.loops, _MAX_LOOPS)
        # Plotly breaks a line at a NaN, so one trace can draw all the loops.
        segments = np.concatenate([loops, np.full((len(loops), 1, 3), np.nan)], axis=1)
        dots = {"mode": "markers", "marker": {"size": 1, "color": "#a9aeb6"}, "hoverinfo": "skip"}
        thin = {"mode": "lines", "line": {"width": 1, "color": "#30343a"}, "opacity": 0.4}
        traces = [
            {"name": "landmarks", **_xyz(points), **dots},
            {"name": "loops", **_xyz(segments.reshape(-1, 3)), **thin, "hoverinfo": "skip"},
        ]
        traces += [
            self._line(name, 6) | _xyz(at_most(path.poses[:, :3, 3], _MAX_POSES))
            for name, path in shown.trajectories.items()
        ]
        axes = {f"{axis}axis": {"title": {"text": f"{axis}, m"}} for axis in "xyz"}
        return _figure(traces, height=640, scene={"aspectmode": "data", "camera": _CAMERA, **axes})

    def errors(self, maps: Sequence[Map], truths: Mapping[str, Trajectory]) -> Figure | None:
        """Plot each trajectory's position error over time. Return None without ground truth."""
        traces = []
        for scored in (with_truths(each.trajectories, truths) for each in maps):
            for name, rows in zip(scored, errors_over_time(list(scored.values())), strict=False):
                times_s, errors_m = at_most(rows, _MAX_POSES).round(4).T.tolist()
                traces.append(self._line(name) | {"x": times_s, "y": errors_m})
        return _figure(traces, **_axes("seconds since its first keyframe", "m")) if traces else None

    def bandwidth(self, traffic: Mapping[str, Counter[int]]) -> Figure:
        """Plot each robot's uplink rate over time."""
        longest_s = max((max(each) for each in traffic.values() if each), default=0)
        # The server counts in bins whose length is a power of two, and these must hold whole ones.
        bin_s = max(_MIN_BIN_S, 2 ** (longest_s // _MAX_BINS).bit_length())
        traces = []
        for name in self._names:
            seconds, sizes = np.array(list(traffic[name].items()), int).reshape(-1, 2).T
            rates = np.bincount(seconds // bin_s, sizes) / bin_s
            times_s = bin_s * (np.arange(len(rates)) + 0.5)
            traces.append(self._line(name) | {"x": times_s.tolist(), "y": rates.tolist()})
        return _figure(
            traces, **_axes("seconds of data that the robot has processed", "bytes a second")
        )

    def contents(self) -> Figure:
        """Plot each robot's mean uplink rate, split by what the bytes are spent on."""
        rates = {}
        for name, robot in self._summary.robots.items():
            sizes, duration_s = robot.uplink_bytes_by_content, max(robot.duration_s, 1)
            rates[name] = {content: size / duration_s for content, size in sizes.items()}
        return _stacked(rates, "bytes a second")

    def loop_counts(self) -> Figure:
        """Plot the number of accepted loops between each two robots as a heat map."""
        counts = {pair.robots: pair.accepted for pair in self._summary.pairs}
        grid = [[counts[min(a, b), max(a, b)] for a in self._names] for b in self._names]
        cells = {"type": "heatmap", "x": self._names, "y": self._names, "z": grid}
        style = {"colorscale": [[0, "#f4f7fb"], [1, "#2f6fb5"]], "zmin": 0, "xgap": 1, "ygap": 1}
        labels = {"texttemplate": "%{z}"} if len(grid) <= _MAX_LABELLED_ROBOTS else {}
        axis = {"type": "category", "automargin": True}
        height = min(max(360, 18 * len(grid)), 900)
        return _figure(
            [cells | style | labels],
            height=height,
            xaxis=axis,
            yaxis=axis | {"autorange": "reversed"},
        )

    def stages(self) -> Figure:
        """Plot the CPU time of each robot and of the server, split by stage."""
        robots = {name: robot.cpu_s for name, robot in self._summary.robots.items()}
        return _stacked(robots | {"(server)": self._summary.server_cpu_s}, "CPU seconds")

    def _line(self, name: str, width: int = 2) -> Figure:
        colour = self._colours[robot_of(name)]
        return {"name": name, "mode": "lines", "line": {"color": colour, "width": width}}


def _xyz(points: np.ndarray) -> Figure:
    return {"type": "scatter3d", **dict(zip("xyz", points.round(3).T.tolist(), strict=True))}


def _stacked(bars: Mapping[str, Mapping[str, float]], unit: str) -> Figure:
    """Plot stacked bars. `bars` holds, for each bar, the size of each of its parts."""
    parts = dict.fromkeys(part for bar in bars.values() for part, size in bar.items() if size)
    traces = [
        {
            "type": "bar",
            "name": part.replace("_", " "),
            "x": list(bars),
            "y": [round(bar.get(part, 0), 2) for bar in bars.values()],
        }
        for part in parts
    ]
    return _figure(traces, barmode="stack", **_axes("", unit))


def _axes(x_title: str, y_title: str) -> Figure:
    return {
        "xaxis": {"title": {"text": x_title}, "automargin": True},
        "yaxis": {"title": {"text": y_title}, "rangemode": "tozero"},
    }


def _figure(traces: Sequence[Figure], **layout: Any) -> Figure:
    margin = {"l": 60, "r": 10, "t": 25, "b": 45}
    common = {"height": 360, "margin": margin, "legend": {"itemsizing": "constant"}}
    return {"data": traces, "layout": common | layout}
