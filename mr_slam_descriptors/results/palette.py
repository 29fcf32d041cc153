"""Gives each robot a colour, which is the same in the report and in RViz."""

from collections.abc import Iterable
from colorsys import hsv_to_rgb

_FIRST_HUE = 0.58  # blue
_HUE_STEP = 0.381966  # the golden angle, in turns: any number of such steps stays spread out


def robot_colours(robots: Iterable[str]) -> dict[str, tuple[float, float, float]]:
    """Return each robot's colour as red, green and blue, from 0 to 1."""
    hues = {robot: (_FIRST_HUE + _HUE_STEP * n) % 1 for n, robot in enumerate(sorted(robots))}
    return {robot: hsv_to_rgb(hue, 0.85, 0.85) for robot, hue in hues.items()}
