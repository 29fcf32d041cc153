"""A network in training, and the file that keeps it. Loading one runs no code from the file."""

import pickle
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import torch

from mr_slam_descriptors.errors import InputError, as_input_error
from mr_slam_descriptors.learning.descriptor.recipes import RECIPES

_FORMAT = 1


@dataclass(frozen=True)
class Plan:
    """All that decides how a network turns out."""

    recipe: str
    role: str
    steps: int
    seed: int
    data: str  # a checksum of the patches
    teacher: str  # a checksum of its weights; empty if there is none


class Checkpoint:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.step, self.recipe = plan, 0, RECIPES[plan.recipe]
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.manual_seed(plan.seed)
        self.network = self.recipe.networks[plan.role]()
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimisers = self.recipe.optimisers(self.network)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        damage = (
            pickle.UnpicklingError,
            EOFError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        )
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
        except damage as error:
            raise InputError(
                f"{path}: expected a checkpoint from `mr-slam descriptor train` or `distill`"
            ) from error
        return checkpoint

    @classmethod
    def finished(cls, path: Path) -> "Checkpoint":
        checkpoint = cls.load(path)
        if checkpoint.step < checkpoint.plan.steps:
            raise InputError(
                f"{path}: stopped at step {checkpoint.step} of {checkpoint.plan.steps}; "
                "repeat its command with --resume"
            )
        return checkpoint

    @classmethod
    def resumed(cls, path: Path, plan: Plan) -> "Checkpoint":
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
        """Whatever interrupts it, the file holds this state or the one before."""
        saved = {
            "format": _FORMAT,
            "plan": asdict(self.plan),
            "step": self.step,
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }
        partial = path.with_name(f".{path.name}.partial")
        with as_input_error(path, RuntimeError):
            with partial.open("wb") as file:
                torch.save(saved, file)
            partial.replace(path)
