"""report.html, in a real browser with no network."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from mr_slam_descriptors.results.results import write_results
from mr_slam_descriptors.server.server import Server
from mr_slam_descriptors.simulation.motion import Flight
from mr_slam_descriptors.simulation.tracks import TrackSimulation

from scenes import landmarks, send

ROBOTS = 40


@contextmanager
def opened(report):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        options = ["--enable-unsafe-swiftshader"]  # WebGL without a GPU
        browser = playwright.chromium.launch(executable_path=chromium, args=options)
        page, trouble = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("requestfailed", lambda request: trouble.append(request.url))
        page.goto(report.as_uri())
        page.wait_for_selector("#stages .main-svg")
        yield page
        browser.close()
    assert not trouble


def traces(page, figure):
    return page.evaluate("id => document.getElementById(id).data", figure)


def test_the_report_of_forty_robots_shows_the_run_and_turns(tmp_path):
    server, hall, truths = Server(), landmarks(0), {}
    for n in range(ROBOTS):
        flight = TrackSimulation(hall, Flight(n, 0.15 * n), 14, n)
        send(server, f"r{n:02}", flight.keyframes())
        truths[f"r{n:02}"] = flight.truth()
    server.optimise()
    summary = write_results(tmp_path, server, truths)
    assert (tmp_path / "report.html").stat().st_size < 8_000_000

    with opened(tmp_path / "report.html") as page:
        assert page.locator("tr").count() == ROBOTS + 1
        points, loops, *paths = traces(page, "map-1")
        assert [path["name"] for path in paths] == summary.maps[0]
        assert min(len(points["x"]), len(loops["x"])) > 500
        for figure in ("error", "bandwidth"):
            assert page.locator(f"#{figure} .scatterlayer .trace").count() == ROBOTS
        assert 2 * sum(traces(page, "bandwidth")[0]["y"]) == summary.robots["r00"].uplink_bytes
        assert sum(traces(page, "loops")[0]["z"][0]) == summary.robots["r00"].loops
        assert "descriptors" in page.locator("#contents").inner_text()
        assert "pose graph" in page.locator("#stages").inner_text()

        scene, eye = (
            page.locator("#map-1"),
            "document.getElementById('map-1').layout.scene.camera.eye",
        )
        scene.hover()
        before, start, box = scene.screenshot(), page.evaluate(eye), scene.bounding_box()
        for _ in range(10):  # a busy machine may draw no frame during a drag
            page.mouse.move(box["x"] + 500, box["y"] + 300)
            page.mouse.down()
            page.mouse.move(box["x"] + 300, box["y"] + 300, steps=4)
            page.wait_for_timeout(500)
            page.mouse.up()
            if turned := page.evaluate(eye) != pytest.approx(start, abs=0.1):
                break
        assert turned
        assert scene.screenshot() != before


def test_a_run_that_mapped_nothing_still_has_a_report(tmp_path):
    send(server := Server(), "ada", [None])
    write_results(tmp_path, server)
    with opened(tmp_path / "report.html") as page:
        assert "ada is in no map" in page.locator("body").inner_text()
