"""Reproduces the figures in the docs.

    python -m benchmarks [NAME...]

The data is unpacked from ../shared into results/benchmarks, once. Set OPENVINS and SQRTVINS to
programs as benchmarks/odometry.py describes them, for a true side by side.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED, WORK = ROOT.parent / "shared", ROOT / "results" / "benchmarks"
ROS_PYTHON = ROOT / ".venv-ros/bin/python"


def python(*arguments: object, program: object = sys.executable) -> None:
    subprocess.run([str(each) for each in (program, *arguments)], cwd=ROOT, check=True)


def measure(name: str, *arguments: object, program: object = sys.executable) -> None:
    """Run one benchmark module in a process of its own."""
    python("-m", f"benchmarks.{name}", *arguments, program=program)


def run_acceptance_tests(*tests: str, program: object = sys.executable) -> None:
    """Run tests that print their figures, without capturing what they print."""
    python("-m", "pytest", "-qs", *(f"test/{each}" for each in tests), program=program)


def generated(name: str, tool: str, *arguments: object) -> Path:
    """Return a folder of test data, which one of the data's tools generates on first use."""
    if not (WORK / name).exists():
        python("-B", SHARED / "tools" / tool, WORK / f"{name}.partial", *arguments)
        (WORK / f"{name}.partial").rename(WORK / name)
    return WORK / name


def clips() -> list[Path]:
    return [generated("clips", "unpack_euroc.py") / name for name in ("MH_01", "MH_03", "MH_05")]


def patch_sets() -> list[Path]:
    return [
        generated("patches", "cut_patches.py", clips()[0].parent) / n for n in ("oxford", "hall")
    ]


def interfaces() -> None:
    measure("interfaces", WORK / "simulated", *clips())
    simulated = sorted(WORK.glob("simulated/*/r0"))
    measure("nodes", clips()[0], *simulated, program=ROS_PYTHON)


def maps() -> None:
    run_acceptance_tests("test_real_clips.py", "test_real_maps.py")
    run_acceptance_tests(
        "ros/nodes/test_nodes.py", "ros/nodes/test_failures.py", program=ROS_PYTHON
    )


def fleet() -> None:
    measure("fleet", 10, 100, "--seconds", 120, "--seed", 7)


def shift() -> None:
    measure("shift", "--hours", 2, "--seed", 7)
    measure("shift", "--hours", 0.56, "--aisles", 41, "--every", 200, "--seed", 7)


def descriptors() -> None:
    measure("descriptor_peers", *patch_sets())
    measure("descriptor_in_slam", *clips())
    data = SHARED / "data/training"
    measure("descriptor_ablation", data, *patch_sets(), "--work", WORK / "ablation")


def peer(variable: str) -> list[str]:
    return ["--peer", os.environ[variable]] if variable in os.environ else []


def odometry() -> None:
    replicas = generated("replicas", "render_replica.py", "MH_01", "MH_03", "MH_04", "V1_02")
    recordings = [*sorted(clips()[0].parent.glob("MH*")), *sorted(replicas.glob("*_0?"))]
    measure("odometry", *recordings, *peer("OPENVINS"))
    if peer("SQRTVINS"):
        measure("odometry", *clips(), *peer("SQRTVINS"))
    measure("whole_robot")
    run_acceptance_tests("test_real_odometry.py", "robot/odometry")


def place() -> None:
    route, folder = SHARED / "data/gardens_point", WORK / "place"
    measure("place", route)
    for name in ("day_left", "night_right"):  # places 0 to 99
        shutil.copytree(
            route / name,
            folder / name,
            ignore=shutil.ignore_patterns("1??.*"),
            dirs_exist_ok=True,
            copy_function=shutil.copyfile,
        )
    command, model = ["-m", "mr_slam_descriptors", "place"], folder / "site.model"
    domains = folder / "day_left", folder / "night_right"
    python(*command, "train", *domains, "--out", model, "--overwrite")
    streams = {stream: folder / f"{stream}.onnx" for stream in ("reference", "query")}
    for stream, out in streams.items():
        python(*command, "export", model, "--stream", stream, "--out", out, "--overwrite")
    mh_01, mh_03, mh_05 = clips()
    measure("place_in_slam", *streams.values(), mh_03, mh_01, mh_05)  # the first is darkened


BENCHMARKS: dict[str, Callable[[], None]] = {
    "interfaces": interfaces,
    "maps": maps,
    "budget": lambda: measure("budget", *clips(), "--plot", WORK / "budget.svg"),
    "fleet": fleet,
    "shift": shift,
    "descriptors": descriptors,
    "odometry": odometry,
    "mishaps": lambda: measure("mishaps", clips()[0].parent, WORK / "mishaps", *peer("OPENVINS")),
    "place": place,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := sorted(set(names) - BENCHMARKS.keys()):
        parser.error(f"there is no {unknown[0]}, only {', '.join(BENCHMARKS)}")
    if not SHARED.is_dir():
        parser.error(f"the test data is not at {SHARED}")
    for name in names:
        print(f"\n## {name}", flush=True)
        BENCHMARKS[name]()


if __name__ == "__main__":
    main()
