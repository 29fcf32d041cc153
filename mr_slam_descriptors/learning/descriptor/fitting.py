"""The training loop, which serves the teacher, the student alone and the distilled student."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.learning.descriptor.batches import Batches
from mr_slam_descriptors.learning.descriptor.checkpoint import Checkpoint
from mr_slam_descriptors.learning.precision import has_bfloat16

_CHUNK = 256  # patches that the teacher takes at once, which bounds its memory


def fit(
    checkpoint: Checkpoint, batches: Batches, teacher_outputs: Tensor | None
) -> Iterator[float]:
    """Take the remaining training steps, and yield the loss of each.

    With `teacher_outputs`, which come from `run_teacher`, the network is trained by distillation.
    """
    losses = checkpoint.recipe.losses
    checkpoint.network.train()
    while checkpoint.step < checkpoint.plan.steps:
        rows, patches = batches.draw(checkpoint.step, checkpoint.device)
        outputs = _forward(checkpoint, patches).unflatten(0, rows.shape)
        progress = checkpoint.step / checkpoint.plan.steps
        if teacher_outputs is None:
            loss = losses.basic(outputs, progress)
        else:
            loss = losses.distilled(outputs, teacher_outputs[rows].to(outputs), progress)
        checkpoint.network.zero_grad()
        torch.autograd.backward(loss)
        for optimiser in checkpoint.optimisers:  # the learning rate falls linearly to zero
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * (1 - progress)
            optimiser.step()
        checkpoint.step += 1
        yield loss.item()


@torch.no_grad()
def run_teacher(teacher: Checkpoint, patches: np.ndarray, on_done: Callable[[int], None]) -> Tensor:
    """Return the teacher's outputs for all patches. It is frozen, so each is computed only once."""
    teacher.network.eval()
    teacher_outputs = []
    for start in range(0, len(patches), _CHUNK):
        chunk = torch.from_numpy(patches[start : start + _CHUNK, None]).to(teacher.device)
        teacher_outputs.append(_forward(teacher, chunk.float()).half().cpu())
        on_done(start + len(chunk))
    return torch.cat(teacher_outputs)


def _forward(checkpoint: Checkpoint, patches: Tensor) -> Tensor:
    with torch.autocast(checkpoint.device, torch.bfloat16, has_bfloat16(checkpoint.device)):
        outputs: Tensor = checkpoint.network(patches)
    return outputs.float()
