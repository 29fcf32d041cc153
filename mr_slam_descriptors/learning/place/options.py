"""The choices and defaults of `mr-slam place`, which the command line reads without torch."""

from dataclasses import dataclass

BACKBONE = "facebook/dinov2-small"
AUGMENTATIONS = ("all", "framing", "colour", "none")
CROPS = ("whole", "centre", "five", "ten")
SPLITS = ("proximity", "clustering", "random")
OPTIMISERS = ("fedavg", "fedavgm", "fedadam", "fedadagrad", "fedyogi")

STEPS = 100  # suits about 100 places


@dataclass(frozen=True)
class Training:
    """How one learner trains, alone or as a client."""

    seed: int = 0
    radius: float | None = None  # of a place; by default, that of the kind of data
    per_class: int = 2  # images of each place in a batch, for each stream
    augmentation: str = "all"


@dataclass(frozen=True)
class Federation:
    """How a federated training is organised."""

    clients: int = 5
    rounds: int = 20
    optimiser: str = "fedavg"
    local_steps: int = 10
    local_epochs: int = 0  # replaces `local_steps` unless it is 0
    site_rounds: int = 1  # that each site averages alone, before the sites are merged


@dataclass(frozen=True)
class Cropping:
    """Which fixed crops describe a reference image and a query. Each is one of `CROPS`."""

    reference: str = "five"
    query: str = "ten"
