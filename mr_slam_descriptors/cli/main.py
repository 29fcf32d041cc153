"""The command line. Each command's module is imported when it runs, so that --help is instant."""

import argparse
import logging
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

from mr_slam_descriptors.process import exit_with, load
from mr_slam_descriptors.settings import Settings

_TRAINING_STEPS = 12_000  # those of the shipped model


def main() -> None:
    arguments = _parser().parse_args()
    logging.basicConfig(format="%(name)s: %(message)s")
    module, function = arguments.handler.split(":")
    exit_with(lambda: getattr(load(f"cli.{module}"), function)(arguments))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mr-slam", description="Multi-robot visual-inertial SLAM.")
    parser.add_argument("--version", action="version", version=version("mr_slam_descriptors"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="build one map from recordings, a robot for each")
    run.add_argument(
        "recordings",
        nargs="+",
        metavar="RECORDING",
        help="an ASL folder or a ROS 1 bag; NAME=PATH names its robot",
    )
    _add_run_options(run)
    run.set_defaults(handler="run:run")

    demo = commands.add_parser("demo", help="simulate three robots and build their map")
    demo.add_argument("--seed", type=_count, default=0, help="another seed is another world")
    _add_run_options(demo)
    demo.set_defaults(handler="run:demo")

    echo = commands.add_parser("echo", help="print a keyframes or corrections topic readably")
    echo.add_argument("topic", help="such as /MH_01/keyframes")
    echo.add_argument("--count", type=_count, default=0, help="stop after this many messages")
    echo.set_defaults(handler="echo:echo")

    descriptor = commands.add_parser("descriptor", help="make a descriptor model")
    train = descriptor.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "train", help="train a student; needs the extra 'train'"
    )
    train.add_argument("data", type=Path, help="a folder laid out as models/README.md describes")
    train.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx")
    train.add_argument("--steps", type=_count, default=_TRAINING_STEPS)
    train.add_argument("--seed", type=_count, default=0)
    train.add_argument("--overwrite", action="store_true", help="replace an earlier model")
    train.set_defaults(handler="descriptor:train")
    return parser


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="", metavar="DIR", help="default: results/<date and time>")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results in DIR")
    parser.add_argument("--config", type=Path, metavar="FILE", help="YAML with the settings below")
    settings = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    for setting in fields(Settings):
        flag, meaning = "--" + setting.name.replace("_", "-"), setting.metadata["meaning"]
        if isinstance(setting.default, bool):
            settings.add_argument(flag, action="store_true", help=meaning)
        elif isinstance(setting.default, str):
            settings.add_argument(flag, metavar="PATH", help=meaning)
        else:
            settings.add_argument(flag, metavar="N", help=f"{meaning} (default: {setting.default})")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, zero or more, not {text!r}")
    return int(text)
