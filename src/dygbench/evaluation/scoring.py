"""A model's scores on the validation and test splits of a prepared data set."""

import math
from functools import lru_cache
from typing import Self

import numpy as np

from dygbench.config.link_settings import JOINT_METRICS
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.measures import Arrays, build_measure, list_metric_names
from dygbench.types import TaskName

_list_cached_items = lru_cache(maxsize=2)(list_scored_items)


class JointScore(float):
    """A validation score, with the `secondary` score that early stopping also compares."""

    secondary: float

    def __new__(cls, score: float, secondary: float) -> Self:
        instance = super().__new__(cls, score)
        instance.secondary = secondary
        return instance


def compute_selection_score(data: PreparedData, metric: str, predictions: Arrays) -> float:
    """The validation score; NaN if a prediction is not finite."""
    if not _are_finite(predictions):
        return math.nan
    items = _list_cached_items(data, "validation")
    score = build_measure(data.metadata.task, metric, items, predictions).compute_value()
    if not (data.has_links and data.links.stops_jointly):
        return score
    [other] = set(JOINT_METRICS) - {metric}
    return JointScore(
        score, build_measure(data.metadata.task, other, items, predictions).compute_value()
    )


def compute_test_scores(data: PreparedData, predictions: Arrays) -> dict[str, float]:
    return compute_pooled_scores(data.metadata.task, _list_cached_items(data, "test"), predictions)


def compute_pooled_scores(task: TaskName, items: Arrays, predictions: Arrays) -> dict[str, float]:
    """Every metric that is defined for `items`; none if a prediction is not finite."""
    if not _are_finite(predictions):
        return {}
    scores = {
        name: build_measure(task, name, items, predictions).compute_value()
        for name in list_metric_names(task, items, predictions)
    }
    return {name: score for name, score in scores.items() if math.isfinite(score)}


def _are_finite(predictions: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in predictions.values())
