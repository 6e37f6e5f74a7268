"""The base class of baselines."""

from abc import ABC, abstractmethod

from dygbench.data.containers import Array
from dygbench.data.links import Score
from dygbench.data.prepared import PreparedData
from dygbench.errors import ModelError
from dygbench.types import Split


class Baseline(ABC):
    """A model that is computed from the prepared data, with no optimizer and no torch.

    A subclass declares `kinds`, `tasks` and `grid` as a trained model does. Its constructor gets
    one value of each hyperparameter in `grid`.
    """

    rule = True

    @abstractmethod
    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        """Predict each of `list_scored_items(data, split)` from the data before its target.

        Returns:
            For node regression "prediction", (item,); for classification "prediction",
            (item, class) probabilities; for links the arrays of `LinkDataset.predict`.
        """

    def make_link_scorer(self, training_data: PreparedData, data: PreparedData) -> Score:
        """A function that scores any pairs in the last batch of `data`, from the earlier ones.

        `data` extends `training_data`, and has no negatives.
        """
        raise ModelError(f"{type(self).__name__} does not define `make_link_scorer`.")

    def count_input_steps(self, data: PreparedData) -> int | None:
        """How many of the latest steps a prediction reads; None if it may read all of them."""
        return None


class SeededBaseline(Baseline):
    """A baseline that draws random numbers. It runs once per seed, so that its spread is shown."""

    seeded = True

    @abstractmethod
    def fit(self, data: PreparedData, seed: int) -> None:
        """Learn from the training and validation splits. `predict` follows, on the same `data`."""
