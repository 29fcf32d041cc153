"""Builds report.html, a single file that opens without a network."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

from plotly.io import to_html
from plotly.offline import get_plotlyjs

from mr_slam_descriptors.numerics.geometry import Trajectory
from mr_slam_descriptors.results.figures import Figure, Figures
from mr_slam_descriptors.results.maps import Map
from mr_slam_descriptors.results.summary import Summary
from mr_slam_descriptors.results.table import map_lines, robot_rows, trouble_lines

_MAX_SCENES = 4  # a browser allows a page only a few 3D views

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>mr-slam report</title>
<style>
body {{ font: 15px/1.4 system-ui, sans-serif; max-width: 70em; margin: 0 auto; padding: 1em; }}
h2 {{ margin: 1.6em 0 0; font-size: 1.15em; }}
.robots {{ max-height: 22em; overflow: auto; }}
table {{ border-collapse: collapse; }}
th {{ position: sticky; top: 0; background: white; }}
th, td {{ padding: 0.2em 0.9em; text-align: right; border-bottom: 1px solid #ddd; }}
th:first-child, td:first-child {{ text-align: left; }}
</style>
<script>{plotly}</script>
</head>
<body>
<h1>mr-slam report</h1>
{notes}
<div class="robots"><table>{rows}</table></div>
{sections}
</body>
</html>
"""


def report(
    summary: Summary,
    maps: Sequence[Map],
    traffic: Mapping[str, Counter[int]],
    truths: Mapping[str, Trajectory],
) -> str:
    """Return the report's HTML. `traffic` holds each robot's uplink bytes, second by second."""
    figures = Figures(summary)
    largest_first = sorted(enumerate(maps, start=1), key=lambda each: -len(each[1].poses))
    sections = [
        (f"map-{number}", f"Map {number} (drag to turn)", figures.scene(shown))
        for number, shown in largest_first[:_MAX_SCENES]
    ]
    if errors := figures.errors(maps, truths):
        sections.append(("error", "Error over time, under each map's one alignment", errors))
    sections += [
        ("bandwidth", "Uplink over time", figures.bandwidth(traffic)),
        ("contents", "Uplink by content", figures.contents()),
        ("loops", "Loops between robots", figures.loop_counts()),
        ("stages", "Time per stage", figures.stages()),
    ]
    headings, *robots = robot_rows(summary)
    rows = [_elements("th", headings), *(_elements("td", cells) for cells in robots)]
    return _PAGE.format(
        plotly=get_plotlyjs(),
        notes=_elements("p", [*map_lines(summary), *trouble_lines(summary)]),
        rows="".join(f"<tr>{row}</tr>" for row in rows),
        sections="\n".join(_section(*section) for section in sections),
    )


def _elements(tag: str, texts: Sequence[str]) -> str:
    """Wrap each text, escaped, in an HTML element of its own."""
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _section(key: str, title: str, figure: Figure) -> str:
    config = {"displaylogo": False, "responsive": True, "showSendToCloud": False}
    plot = to_html(
        figure, config, include_plotlyjs=False, full_html=False, validate=False, div_id=key
    )
    return _elements("h2", [title]) + plot
