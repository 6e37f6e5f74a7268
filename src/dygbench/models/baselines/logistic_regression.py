"""Logistic regression on a node's or an event's own features."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.models.baselines.base import Baseline
from dygbench.types import Split


class LogisticRegression(Baseline):
    """It sees neither neighbors nor history, and weighs classes as the trained models do."""

    label = "Logistic regression"
    kinds = ("snapshots", "events")
    tasks = ("node_classification", "event_classification")
    grid = {"penalty": [1, 100]}
    baseline = True

    def __init__(self, penalty: float) -> None:
        self.penalty = penalty

    def count_input_steps(self, data: PreparedData) -> int:
        return 1

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        from sklearn import linear_model

        weights = "balanced" if data.has_class_weights else None
        model = linear_model.LogisticRegression(
            alpha=self.penalty, class_weight=weights, max_iter=500
        )
        model.fit(*_read_labeled_features(data, "train"))
        features, _ = _read_labeled_features(data, split)
        probabilities = np.zeros((len(features), len(data.classes)), np.float32)
        probabilities[:, model.classes_] = model.predict_proba(features)
        return {"prediction": probabilities}


def _read_labeled_features(data: PreparedData, split: Split) -> tuple[Array, Array]:
    items = list_scored_items(data, split)
    if data.metadata.has_event_labels:
        values = data.events.features[items["event"]].astype(np.float64)
        # Without features, only the intercept is fitted.
        return values if values.shape[1] else np.zeros((len(values), 1)), items["target"]
    inputs = NodeFeatureReader(data)
    steps, starts = np.unique(items["period"], return_index=True)
    by_step = zip(steps, np.split(items["node"], starts[1:]), strict=True)
    features = [inputs.read_window(step, step + 1, nodes)[0].T for step, nodes in by_step]
    return np.concatenate(features, dtype=np.float64), items["target"]
