"""The command line. Each command's module is imported when it runs, so that --help is instant."""

import argparse
import logging
from collections.abc import Collection
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

from mr_slam_descriptors.cli.parser import Parser, flag_of
from mr_slam_descriptors.cli.place_arguments import add_place_commands
from mr_slam_descriptors.cli.values import count, positive
from mr_slam_descriptors.learning.descriptor.names import RECIPES, ROLES
from mr_slam_descriptors.runtime.process import exit_with, load
from mr_slam_descriptors.settings import PER_ROBOT, Settings

_RECORDING = "an ASL folder, or a ROS 1 or ROS 2 bag; NAME=PATH names its robot"
_PATCH_SOURCES = "photographs, posed views, sheets, a UBC set, HPatches or a recording"


def main() -> None:
    """Parse the command line, and call the command's `handler`, given as "module:function"."""
    arguments = _parser().parse_args()
    logging.basicConfig(format="%(name)s: %(message)s")
    module, function = arguments.handler.split(":")
    exit_with(lambda: getattr(load(f"cli.{module}"), function)(arguments))


def _parser() -> argparse.ArgumentParser:
    parser = Parser("mr-slam", description="Multi-robot visual-inertial SLAM.")
    parser.add_argument("--version", action="version", version=version("mr_slam_descriptors"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="build one map from recordings, a robot for each")
    run.add_argument("recordings", nargs="*", metavar="RECORDING", help=_RECORDING)
    run.add_argument("--map", type=Path, metavar="map.db", help="add to a copy of this saved map")
    _add_run_options(run)
    run.set_defaults(handler="run:run")

    demo = commands.add_parser("demo", help="simulate three robots and build their map")
    demo.add_argument("--seed", type=count, default=0, help="another seed is another world")
    _add_run_options(demo)
    demo.set_defaults(handler="run:demo")

    check = commands.add_parser("check", help="look for the usual mistakes in a recording")
    check.add_argument("recording", metavar="RECORDING", help=_RECORDING)
    _add_settings(check, ("mono", "calibration", "odometry"))
    meaning = "save the calibration there, as the odometry has refined it"
    check.add_argument("--write", type=Path, metavar="DIR", help=meaning)
    check.set_defaults(handler="check:check")

    evaluate = commands.add_parser("evaluate", help="score finished results against ground truth")
    evaluate.add_argument("results", type=Path, metavar="DIR")
    meaning = "an ASL folder or a TUM file; NAME=PATH names its robot"
    evaluate.add_argument("truths", nargs="+", metavar="TRUTH", help=meaning)
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.set_defaults(handler="evaluate:evaluate")

    echo = commands.add_parser("echo", help="print a keyframes or corrections topic readably")
    echo.add_argument("topic", help="such as /MH_01/keyframes")
    echo.add_argument("--count", type=count, default=0, help="stop after this many messages")
    echo.set_defaults(handler="echo:echo")

    _add_descriptor_commands(commands.add_parser("descriptor", help="make or score a descriptor"))
    add_place_commands(commands.add_parser("place", help="make or use a whole-image place model"))
    return parser


def _add_descriptor_commands(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(handler="descriptor:with_torch")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    train = commands.add_parser("train", help="train a teacher, or a student without one")
    train.add_argument("--network", choices=ROLES, default="teacher", help="default: teacher")
    train.add_argument("--recipe", choices=RECIPES, default="shipped", help="default: shipped")

    distill = commands.add_parser("distill", help="train a student, by its teacher's recipe")
    distill.add_argument("teacher", type=Path, metavar="TEACHER.pt")

    for each in (train, distill):
        each.add_argument("data", nargs="+", type=Path, metavar="DATA", help=_PATCH_SOURCES)
        each.add_argument("--out", type=Path, required=True, metavar="CHECKPOINT.pt")
        each.add_argument("--steps", type=positive, metavar="N", help="default: the recipe's")
        each.add_argument("--seed", type=count, default=0, metavar="N", help="default: 0")
        each.add_argument("--resume", action="store_true", help="go on from --out, if it exists")

    export = commands.add_parser("export", help="turn a checkpoint into an ONNX model")
    export.add_argument("checkpoint", type=Path, metavar="CHECKPOINT.pt")
    export.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx")

    evaluate = commands.add_parser("evaluate", help="print a model's FPR95; needs no PyTorch")
    evaluate.add_argument("model", type=Path, metavar="MODEL.onnx")
    evaluate.add_argument("sets", nargs="+", type=Path, metavar="SET", help=_PATCH_SOURCES)
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.set_defaults(handler="descriptor:evaluate")

    for each in (train, distill, export):
        each.add_argument("--overwrite", action="store_true", help="replace an earlier --out")
    for each in (train, distill, evaluate):
        meaning = "for recordings that hold no calibration"
        each.add_argument("--calibration", default="", metavar="PATH", help=meaning)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="", metavar="DIR", help="default: results/<date and time>")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")
    _add_settings(parser, [setting.name for setting in fields(Settings)])


def _add_settings(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    """Add --config, and an option for each of the named fields of `Settings`."""
    parser.add_argument("--config", type=Path, metavar="FILE", help="YAML with the settings below")
    settings = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    for setting in (each for each in fields(Settings) if each.name in names):
        flag, meaning = flag_of(setting.name), setting.metadata["meaning"]
        if isinstance(setting.default, bool):
            settings.add_argument(flag, action="store_true", help=meaning)
        elif setting.name in PER_ROBOT:
            settings.add_argument(flag, action="append", metavar="[NAME=]PATH", help=meaning)
        elif isinstance(setting.default, str):
            settings.add_argument(flag, metavar="PATH", help=meaning)
        else:
            settings.add_argument(flag, metavar="N", help=f"{meaning} (default: {setting.default})")
