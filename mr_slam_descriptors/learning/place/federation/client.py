"""One owner of images. All that it ever sends is built in `PlaceClient.fit`."""

from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.network import PlaceModel, fingerprint


def start_of(model: PlaceModel) -> str:
    """What the server and its clients must agree on, for their weights to mean the same."""
    return f"{fingerprint(model.encoder)} {'whole' if model.whole else 'frozen'}"


class PlaceClient(NumPyClient):
    def __init__(self, learner: Learner, site: int) -> None:
        self._learner, self._site = learner, site
        self._start = start_of(learner.model)

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        """The weights after local training, the steps that it took, and the number of the site."""
        if config["start"] != self._start:
            raise InputError(
                f"the server starts from model {config['start']!s} and this client from "
                f"{self._start}; give both the same --backbone, --colour and --whole"
            )
        self._learner.model.set_weights(parameters)
        steps = int(config["epochs"]) * self._learner.steps_per_epoch or int(config["steps"])
        for _ in range(steps):
            self._learner.step()
        return self._learner.model.weights(), steps, {"site": self._site}
