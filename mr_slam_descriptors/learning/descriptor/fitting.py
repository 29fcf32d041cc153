"""The training loop, which serves the teacher, the student alone and the distilled student."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mr_slam_descriptors.learning.descriptor.batches import Batches
from mr_slam_descriptors.learning.descriptor.checkpoint import Checkpoint

_CHUNK = 256


def fit(learner: Checkpoint, batches: Batches, lessons: Tensor | None) -> Iterator[float]:
    """Take the remaining steps, and yield each one's loss. `lessons` come from `consult`."""
    losses = learner.recipe.losses
    learner.network.train()
    while learner.step < learner.plan.steps:
        rows, patches = batches.draw(learner.step, learner.device)
        outputs = _run(learner, patches).unflatten(0, rows.shape)
        progress = learner.step / learner.plan.steps
        if lessons is None:
            loss = losses.basic(outputs, progress)
        else:
            loss = losses.distilled(outputs, lessons[rows].to(outputs), progress)
        learner.network.zero_grad()
        torch.autograd.backward(loss)
        for optimiser in learner.optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * (1 - progress)
            optimiser.step()
        learner.step += 1
        yield loss.item()


@torch.no_grad()
def consult(teacher: Checkpoint, patches: np.ndarray, on_done: Callable[[int], None]) -> Tensor:
    """The teacher's outputs. It is frozen, so once for each patch is enough."""
    teacher.network.eval()
    lessons = []
    for start in range(0, len(patches), _CHUNK):
        chunk = torch.from_numpy(patches[start : start + _CHUNK, None]).to(teacher.device)
        lessons.append(_run(teacher, chunk.float()).half().cpu())
        on_done(start + len(chunk))
    return torch.cat(lessons)


def _run(checkpoint: Checkpoint, patches: Tensor) -> Tensor:
    with torch.autocast(checkpoint.device, torch.bfloat16, _has_bfloat16(checkpoint.device)):
        outputs: Tensor = checkpoint.network(patches)
    return outputs.float()


@cache
def _has_bfloat16(device: str) -> bool:
    """It is quicker where there are instructions for it, and far slower anywhere else."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
