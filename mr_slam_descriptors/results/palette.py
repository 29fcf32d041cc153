"""A colour for each robot, the same in the report and in RViz."""

from collections.abc import Iterable
from colorsys import hsv_to_rgb

_GOLDEN = 0.381966  # of a turn: any number of such steps stays spread out


def robot_colours(robots: Iterable[str]) -> dict[str, tuple[float, float, float]]:
    """Red, green and blue, from 0 to 1."""
    hues = {robot: (0.58 + _GOLDEN * n) % 1 for n, robot in enumerate(sorted(robots))}
    return {robot: hsv_to_rgb(hue, 0.85, 0.85) for robot, hue in hues.items()}
