"""Training the student, from a folder of images to an ONNX file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.training.batches import BATCH_PAIRS, draw_batch
from mr_slam_descriptors.training.dataset import load_pairs
from mr_slam_descriptors.training.export import export_onnx
from mr_slam_descriptors.training.losses import contrastive_loss
from mr_slam_descriptors.training.student import Student

LEARNING_RATE = 0.02
WEIGHT_DECAY = 0.05
# Soft codes learn faster, and sharp ones lose less when their signs are taken.
SHARPNESS = (0.7, 2.0)


def train_student(
    data: Path, out: Path, steps: int, seed: int, on_step: Callable[[float], None]
) -> None:
    """Train on the folder `data` and write the model to `out`. `on_step` gets each step's loss."""
    if steps < 1 or seed < 0:
        raise InputError(f"got {steps} steps and seed {seed}; give steps from 1 and a seed from 0")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out}: cannot write the model here; name a file in an existing folder")
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    pairs = load_pairs(data, rng)
    if len(pairs) < BATCH_PAIRS:
        raise InputError(
            f"{data}: found {len(pairs)} pairs of patches, but a batch takes {BATCH_PAIRS}; "
            "add images with more detail"
        )
    student = Student()
    fit(student, pairs, steps, rng, on_step)
    export_onnx(student, out)


def fit(
    network: nn.Module,
    pairs: NDArray[np.uint8],
    steps: int,
    rng: np.random.Generator,
    on_step: Callable[[float], None],
) -> None:
    """Teach `network` to give both patches of each of `pairs` (N, 2, 32, 32) the same signs."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    # bfloat16 is quicker on a CPU that has instructions for it, and far slower on any other.
    bfloat16 = device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    for step, sharpness in enumerate(np.geomspace(*SHARPNESS, steps)):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            values = network(draw_batch(pairs, rng).to(device))
        first, second = values.float().chunk(2)
        loss = contrastive_loss(first, second, sharpness)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        on_step(loss.item())
