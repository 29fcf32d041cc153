"""A network in training, and its checkpoint file. Loading a checkpoint runs no code from it."""

import pickle
from dataclasses import asdict, dataclass, fields
from io import BytesIO
from pathlib import Path

import torch

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.recipes import RECIPES
from mr_slam_descriptors.runtime.atomic_file import write_atomically

_FORMAT = 1
# What reading raises if the file is damaged, or is not a checkpoint.
_DAMAGE = (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Plan:
    """Everything that decides how a network turns out. A resumed training must keep its plan."""

    recipe: str
    role: str  # "teacher" or "student"
    steps: int
    seed: int
    data: str  # a checksum of the patches
    teacher: str  # a checksum of the teacher's weights; empty without a teacher


class Checkpoint:
    """A network with its optimisers, and how many steps of its plan it has taken."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.step, self.recipe = plan, 0, RECIPES[plan.recipe]
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.manual_seed(plan.seed)
        self.network = self.recipe.networks[plan.role]()
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimisers = self.recipe.optimisers(self.network)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint file, whether or not its training has finished."""
        try:
            with as_input_error(path):
                saved = {**torch.load(path, "cpu", weights_only=True)}
            if saved["format"] != _FORMAT:
                raise InputError(f"{path}: is of format {saved['format']}; this reads {_FORMAT}")
            checkpoint = cls(Plan(**saved["plan"]))
            checkpoint.step = saved["step"]
            checkpoint.network.load_state_dict(saved["network"])
            for optimiser, state in zip(checkpoint.optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(state)
        except _DAMAGE as error:
            raise InputError(
                f"{path}: expected a checkpoint from `mr-slam descriptor train` or `distill`"
            ) from error
        return checkpoint

    @classmethod
    def finished(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint file, and refuse it if its training has not finished."""
        checkpoint = cls.load(path)
        if checkpoint.step < checkpoint.plan.steps:
            raise InputError(
                f"{path}: stopped at step {checkpoint.step} of {checkpoint.plan.steps}; "
                "repeat its command with --resume"
            )
        return checkpoint

    @classmethod
    def resumed(cls, path: Path, plan: Plan) -> "Checkpoint":
        """Read a checkpoint file, and refuse it if its training began with another plan."""
        checkpoint = cls.load(path)
        for name in (field.name for field in fields(Plan)):
            was, now = getattr(checkpoint.plan, name), getattr(plan, name)
            if was != now:
                raise InputError(
                    f"{path}: began with {name} {was!r}, but this command has {now!r}; "
                    "to resume, repeat the first command"
                )
        return checkpoint

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically, so that an interruption leaves the previous one."""
        saved = {
            "format": _FORMAT,
            "plan": asdict(self.plan),
            "step": self.step,
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }
        buffer = BytesIO()
        torch.save(saved, buffer)
        write_atomically(path, buffer.getvalue())
