import ast
import subprocess
import sys

import pytest

from programs import ROOT

PACKAGE = "mr_slam_descriptors"
# These are open to all. A name covers everything below it.
FOUNDATIONS = {"errors", "settings", "share", "runtime.process", "runtime.atomic_file"}
MEASURED = {"numerics", "sensors", "protocol"}
ALLOWED = {
    **{name: set() for name in FOUNDATIONS},
    "__init__": set(),
    "numerics": set(),
    "sensors": {"numerics"},
    "protocol": {"numerics"},
    "recordings": MEASURED,
    "robot.odometry": MEASURED,
    "robot.descriptors": MEASURED,
    "robot.uplink": {*MEASURED, "robot.odometry", "robot.descriptors"},
    "robot": MEASURED,
    "server": {"numerics", "protocol"},
    "results": {"numerics", "protocol", "server"},
    "checks": {*MEASURED, "recordings", "robot"},
    "simulation": {*MEASURED, "recordings", "robot.descriptors", "results"},
    "learning": {*MEASURED, "recordings", "robot"},
    "runtime": {*MEASURED, "recordings", "robot", "server", "results"},
    "api": {*MEASURED, "recordings", "robot", "server", "results"},
    "ros": {*MEASURED, "recordings", "robot", "server", "results", "simulation", "runtime"},
    "__main__": {"cli"},
}
ALLOWED["cli"] = set(ALLOWED)
LIBRARIES = {
    "rclpy": {"ros"},
    "launch": {"ros.launch"},
    "cv_bridge": {"ros"},
    "torch": {"learning", "cli"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{prefix}{alias.name}" for alias in node.names)


def is_within(module, names):
    return any(f"{module}.".startswith(f"{name}.") for name in names)


def test_the_package_has_no_loose_modules():
    loose = {file.stem for file in (ROOT / PACKAGE).glob("*.py")}
    assert loose == {"__init__", "__main__", "api", "errors", "settings"}


def test_imports_run_one_way():
    files, against = sorted((ROOT / PACKAGE).rglob("*.py")), []
    for file in files:
        module = ".".join(file.relative_to(ROOT / PACKAGE).with_suffix("").parts)
        layer = max((name for name in ALLOWED if is_within(module, [name])), key=len)
        for imported in imports(file):
            top, _, rest = imported.partition(".")
            if top == PACKAGE:
                allowed = is_within(rest, {layer, *ALLOWED[layer], *FOUNDATIONS})
            else:
                allowed = is_within(module, LIBRARIES.get(top, [module]))
            if not allowed:
                against.append(f"{module}: {imported}")
    assert len(files) > 100
    assert against == []


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("robot.robot", {"torch", "rclpy"}),
        ("server.server", {"onnxruntime", "torch", "rclpy"}),
        ("cli.run", {"torch", "rclpy"}),
        ("cli.descriptor", {"torch"}),
        ("cli.main", {"numpy", "numba"}),
        ("ros.launch.euroc", {"rclpy"}),
        ("ros.launch.machines", {"rclpy", "numba"}),
    ],
)
def test_a_part_loads_no_library_that_it_does_not_need(module, forbidden):
    code = f"import sys, {PACKAGE}.{module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert f"{PACKAGE}.{module}" in loaded
    assert not loaded & forbidden
