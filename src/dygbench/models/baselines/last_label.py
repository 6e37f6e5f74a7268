"""The last observed label."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.event_labels import EventLabels
from dygbench.data.prepared import PreparedData
from dygbench.models.baselines.event_features import find_last_labels
from dygbench.models.baselines.last_value import LastValue
from dygbench.types import Split


class LastLabel(LastValue):
    """For snapshots and events, whose trained models see the features but not the earlier labels.

    An event gets its source's last label, or without one the training split's class frequencies.
    """

    label = "Last label"
    kinds = ("snapshots", "events")
    tasks = ("node_regression", "event_classification")
    baseline = True
    uses = ("labels",)

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        if not data.metadata.has_event_labels:
            return super().predict(data, split)
        labels = EventLabels(data)
        counts = labels.count_training_classes()
        # `UNLABELED` selects the last row.
        probabilities = np.vstack([np.eye(len(counts)), counts / counts.sum()], dtype=np.float32)
        return {"prediction": probabilities[find_last_labels(data, labels.list_events(split))]}
