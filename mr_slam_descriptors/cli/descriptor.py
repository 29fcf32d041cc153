"""`mr-slam descriptor`."""

from argparse import Namespace
from importlib.util import find_spec
from itertools import count

from mr_slam_descriptors.cli.progress import progress_bar
from mr_slam_descriptors.errors import InputError


def train(arguments: Namespace) -> int:
    if not all(map(find_spec, ("torch", "onnx", "onnxscript"))):
        raise InputError("training needs PyTorch and ONNX; in the checkout, pip install '.[train]'")
    if arguments.out.exists() and not arguments.overwrite:
        raise InputError(f"{arguments.out}: exists; choose another name, or give --overwrite")
    from mr_slam_descriptors.training.train import train_student

    with progress_bar("Training", arguments.steps) as show:
        steps = count(1)
        train_student(
            arguments.data,
            arguments.out,
            arguments.steps,
            arguments.seed,
            lambda _: show(next(steps)),
        )
    print(f"The model is in {arguments.out}")
    return 0
