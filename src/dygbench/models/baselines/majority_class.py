"""The most frequent class of the training split."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.models.baselines.base import Baseline
from dygbench.types import Split


class MajorityClass(Baseline):
    label = "Majority class"
    kinds = ("snapshots", "events")
    tasks = ("node_classification", "event_classification")
    baseline = True

    def count_input_steps(self, data: PreparedData) -> int:
        return 1

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        one_hot = np.eye(len(data.classes), dtype=np.float32)
        majority = np.bincount(list_scored_items(data, "train")["target"]).argmax()
        num_items = len(list_scored_items(data, split)["target"])
        return {"prediction": one_hot[np.full(num_items, majority)]}
