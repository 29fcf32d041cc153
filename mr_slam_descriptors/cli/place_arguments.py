"""The options of `mr-slam place`."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from mr_slam_descriptors.cli.values import count, positive
from mr_slam_descriptors.learning.place import options
from mr_slam_descriptors.learning.place.options import Cropping, Federation, Training

_SOURCE = "a folder per class, numbered images, a CSV of geotags, or ROBOT.tum=RECORDING"
_RADII = "default: 25 m for geotags, 1.5 m on a trajectory, 2 along a route"


def add_place_commands(parser: ArgumentParser) -> None:
    """Add the commands of `mr-slam place`. Each runs the function of its name in its `module`."""
    parser.set_defaults(handler="place:with_extra")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, module: str, meaning: str) -> ArgumentParser:
        added = commands.add_parser(name, help=meaning, description=meaning)
        added.set_defaults(module=module)
        return added

    train = command("train", "place_training", "train the two streams on all the images")
    federate = command("federate", "place_federation", "split the images, and simulate clients")
    serve = command("serve", "place_federation", "merge the weights of clients that join")
    join = command("join", "place_federation", "train on these images as a client of `serve`")
    export = command("export", "place_training", "write one stream as ONNX, for robots")
    query = command("query", "place_retrieval", "name the likeliest classes for images")
    evaluate = command("evaluate", "place_retrieval", "print recall and MRR")

    for each in (train, federate, join, query, evaluate):
        each.add_argument("reference", metavar="REFERENCE", help=_SOURCE)
        if each is not query:
            each.add_argument("queries", metavar="QUERIES", help="the same, of the other domain")
        meaning = "for recordings that hold no calibration"
        each.add_argument("--calibration", default="", metavar="PATH", help=meaning)
    for each in (train, federate, serve, export):
        each.add_argument("--out", type=Path, required=True, metavar="FILE")
        each.add_argument("--overwrite", action="store_true", help="replace an earlier --out")
    for each in (train, federate, serve, join):
        _add_starting_model(each)
    for each in (train, federate, join):
        _add_training(each, several=each is federate)
    for each in (federate, serve):
        _add_federation(each)
    for each in (serve, join):
        _option(each, "--port", 9092, "on 127.0.0.1", type=_port)
        _option(each, "--timeout", 600, "seconds to wait for the other side", type=_seconds)
    for each in (query, evaluate):
        _add_retrieval(each)

    _option(train, "--steps", options.STEPS, "0 gives the untrained start", type=count)
    _option(federate, "--split", "proximity", "how clients get places", choices=options.SPLITS)
    _option(federate, "--sites", 1, "to which the clients belong in turn", type=positive)
    _option(join, "--site", 0, "the number of this client's site", type=count)
    export.add_argument("model", type=Path, metavar="MODEL")
    _option(export, "--stream", "reference", "the robot's domain", choices=("reference", "query"))
    meaning = "an image, or a folder of images of one thing"
    query.add_argument("observations", nargs="+", type=Path, metavar="OBSERVATION", help=meaning)
    _option(query, "--top", 5, "classes to name", type=positive)
    meaning = f"how far off a right answer may be ({_RADII})"
    evaluate.add_argument("--tolerance", type=_distance, metavar="D", help=meaning)
    evaluate.add_argument("--codes", action="store_true", help="rank by the robots' 480 bits")


def _add_starting_model(parser: ArgumentParser) -> None:
    meaning = "a Hugging Face name, or a folder"
    _option(parser, "--backbone", options.BACKBONE, meaning, metavar="NAME")
    parser.add_argument("--whole", action="store_true", help="train the backbone too")
    parser.add_argument("--colour", action="store_true", help="do not turn images grey")


def _add_training(parser: ArgumentParser, several: bool) -> None:
    """Add the options of `Training`. With `several`, --augmentation takes a list."""
    _option(parser, "--seed", Training.seed, "of the views and batches", type=count)
    meaning = f"within which images show one place ({_RADII})"
    parser.add_argument("--radius", type=_distance, metavar="D", help=meaning)
    meaning = "images of each place in a batch, for each stream"
    _option(parser, "--per-class", Training.per_class, meaning, type=int, choices=(2, 3, 4))
    meaning = f"(default: {Training.augmentation})"
    if several:
        meaning = f"which clients take in turn {meaning}"
    parser.add_argument(
        "--augmentation",
        nargs="+" if several else 1,
        default=[Training.augmentation],
        choices=options.AUGMENTATIONS,
        help=meaning,
    )


def _add_federation(parser: ArgumentParser) -> None:
    _option(parser, "--clients", Federation.clients, "how many", type=positive)
    _option(parser, "--rounds", Federation.rounds, "how many", type=positive)
    _option(parser, "--optimiser", Federation.optimiser, "the server's", choices=options.OPTIMISERS)
    meaning = "rounds that each site averages alone, before the sites are merged"
    _option(parser, "--site-rounds", Federation.site_rounds, meaning, type=positive)
    work = parser.add_mutually_exclusive_group()
    _option(work, "--local-steps", Federation.local_steps, "per client and round", type=positive)
    work.add_argument(
        "--local-epochs",
        type=positive,
        default=Federation.local_epochs,
        metavar="N",
        help="in place of fixed steps, so that larger clients count for more",
    )


def _add_retrieval(parser: ArgumentParser) -> None:
    meaning = "give several for an ensemble"
    parser.add_argument("--model", type=Path, action="append", required=True, help=meaning)
    _option(parser, "--reference-crops", Cropping.reference, "of each image", choices=options.CROPS)
    _option(parser, "--query-crops", Cropping.query, "of each image", choices=options.CROPS)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _option(parser: Any, flag: str, default: object, meaning: str, **details: Any) -> None:
    """Add an option whose help ends with its default."""
    details.setdefault("metavar", None if "choices" in details else "N")
    parser.add_argument(flag, default=default, help=f"{meaning} (default: {default})", **details)


def _distance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
        raise ValueError
    except ValueError:
        raise ArgumentTypeError(f"expected a distance from 0, not {text!r}") from None


def _port(text: str) -> int:
    return _at_most(count(text), 65535)


def _seconds(text: str) -> int:
    return _at_most(positive(text), 1_000_000)


def _at_most(value: int, most: int) -> int:
    if value > most:
        raise ArgumentTypeError(f"expected at most {most}, not {value}")
    return value
