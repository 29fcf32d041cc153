"""A federated client. Everything that it ever sends is built in `PlaceClient.fit`."""

from flwr.client import NumPyClient
from flwr.common import NDArrays, Scalar

from mr_slam_descriptors.errors import InputError
from mr_slam_descriptors.learning.place.learner import Learner
from mr_slam_descriptors.learning.place.network import PlaceModel, fingerprint


def starting_model_id(model: PlaceModel) -> str:
    """Identify the starting model, which the server and its clients must have in common."""
    return f"{fingerprint(model.encoder)} {'whole' if model.whole else 'frozen'}"


class PlaceClient(NumPyClient):
    """Trains the server's weights on images that stay with the client."""

    def __init__(self, learner: Learner, site: int) -> None:
        self._learner, self._site = learner, site
        self._start = starting_model_id(learner.model)

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        """Train for one round, and return the new weights, the count of steps, and the site."""
        if config["start"] != self._start:
            raise InputError(
                f"the server starts from model {config['start']!s} and this client from "
                f"{self._start}; give both the same --backbone, --colour and --whole"
            )
        self._learner.model.set_weights(parameters)
        epochs = int(config["epochs"])
        steps = epochs * self._learner.steps_per_epoch if epochs else int(config["steps"])
        for _ in range(steps):
            self._learner.step()
        return self._learner.model.weights(), steps, {"site": self._site}
