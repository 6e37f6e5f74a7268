"""The metrics and prediction columns that the classification tasks share."""

from typing import Any

import numpy as np

from dygbench.data.containers import Array
from dygbench.evaluation.measures import (
    COUNT_FORMULAS,
    EVERY_ROW,
    RANKING_FORMULAS,
    Arrays,
    BinaryScores,
    ClassDecisions,
    Measure,
    RankingScores,
)
from dygbench.evaluation.metrics import compute_balanced_accuracy
from dygbench.tasks.definitions.base import TaskDefinition, take_names


def _compute_defined_balanced_accuracy(actual: Array, predicted: Array, correct: Array) -> Array:
    """NaN where only one class occurs, as AUROC is.

    Most time bins lack a rare class. The majority class would be perfect in those, and the
    significance test, which compares bins, would find no model better.
    """
    scores = compute_balanced_accuracy(actual, predicted, correct)
    return np.where(np.count_nonzero(actual, axis=-1) > 1, scores, np.nan)


_COUNT_FORMULAS = COUNT_FORMULAS | {"balanced_accuracy": _compute_defined_balanced_accuracy}


class ClassificationDefinition(TaskDefinition):
    """An item's "target" is a class index. "prediction" holds (item, class) probabilities."""

    def build_measure(
        self, formula: str, variant: str, items: Arrays, predictions: Arrays
    ) -> Measure:
        actual, probabilities = items["target"], predictions["prediction"]
        num_classes = probabilities.shape[1]
        if formula in COUNT_FORMULAS:
            predicted = probabilities.argmax(1)
            return ClassDecisions(
                EVERY_ROW, actual, predicted, num_classes, _COUNT_FORMULAS[formula]
            )
        one_vs_rest = []
        for label in [1] if num_classes == 2 else range(num_classes):
            is_positive, scores = actual == label, probabilities[:, label]
            one_vs_rest.append(
                BinaryScores(is_positive, scores[is_positive], ~is_positive, scores[~is_positive])
            )
        return RankingScores(one_vs_rest, RANKING_FORMULAS[formula])

    def get_chance_levels(self, num_classes: int) -> dict[str, float]:
        return {"auroc": 0.5, "balanced_accuracy": 1 / num_classes}


def build_class_columns(classes: list[str], items: Arrays, predictions: Arrays) -> dict[str, Any]:
    """The actual class, the most probable class, and the probability of each."""
    probabilities = predictions["prediction"]
    return {
        "actual": take_names(classes, items["target"]),
        "prediction": take_names(classes, probabilities.argmax(1)),
        **{f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)},
    }
