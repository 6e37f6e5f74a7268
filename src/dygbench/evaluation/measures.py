"""Measures: the per-item values from which one metric is computed.

A measure records which items it covers, so that it can be recomputed over any time range.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from dygbench.config.specs import TASK_SPECS
from dygbench.data.containers import Array
from dygbench.evaluation import metrics
from dygbench.types import TaskName

Arrays = Mapping[str, Array]
type Rows = Array | slice  # an index into the items
EVERY_ROW = slice(None)
COUNT_FORMULAS = {
    "accuracy": metrics.compute_accuracy,
    "balanced_accuracy": metrics.compute_balanced_accuracy,
    "f1": metrics.compute_f1,
}
RANKING_FORMULAS = {"auroc": metrics.compute_auroc, "ap": metrics.compute_average_precision}


@dataclass(frozen=True)
class ItemLosses:
    """The mean of one value per item, raised to a power. `weights` are equal by default."""

    rows: Rows
    values: Array
    power: float = 1.0
    weights: Array | None = None

    def compute_value(self) -> float:
        if not len(self.values):
            return float("nan")
        if self.weights is not None:
            return float(np.average(self.values, weights=self.weights) ** self.power)
        return float(self.values.mean(dtype=np.float64) ** self.power)


@dataclass(frozen=True)
class ClassDecisions:
    """A formula of the counts of actual, predicted and correctly predicted classes."""

    rows: Rows
    actual: Array
    predicted: Array
    num_classes: int
    formula: Callable[[Array, Array, Array], Array]

    def compute_value(self) -> float:
        groups = self.actual, self.predicted, self.actual[self.actual == self.predicted]
        return float(
            self.formula(*(np.bincount(group, minlength=self.num_classes) for group in groups))
        )


@dataclass(frozen=True)
class BinaryScores:
    """Scores of positives, which should be the higher ones, and of negatives."""

    positive_rows: Rows
    positive: Array
    negative_rows: Rows
    negative: Array


@dataclass(frozen=True)
class RankingScores:
    """AUROC or average precision. Of more than two classes, the mean of each against the rest."""

    binary_scores: list[BinaryScores]
    formula: Callable[[Array, Array], float]

    def compute_value(self) -> float:
        scores = [self.formula(each.positive, each.negative) for each in self.binary_scores]
        return float(metrics.average_defined(np.array(scores)))


type Measure = ItemLosses | ClassDecisions | RankingScores


def average_batch_scores(
    scores: BinaryScores, batch_index: Array, formula: Callable[[Array, Array], float]
) -> ItemLosses:
    """The unweighted mean of `formula` over batches. Each item has one positive and one negative.

    An item carries its batch's score, so that any range of time has a value.

    Args:
        batch_index: (item,) ascending.
    """
    _, starts, sizes = np.unique(batch_index, return_index=True, return_counts=True)
    batches = (np.split(each, starts[1:]) for each in (scores.positive, scores.negative))
    values = np.array([formula(*batch) for batch in zip(*batches, strict=True)])
    return ItemLosses(scores.positive_rows, values.repeat(sizes), weights=1 / sizes.repeat(sizes))


def list_metric_names(task: TaskName, items: Arrays, predictions: Arrays) -> list[str]:
    """Every metric of `task` that can be computed from `items` and `predictions`."""
    return TASK_SPECS[task].load_definition().list_metric_names(items, predictions)


def build_measure(task: TaskName, metric: str, items: Arrays, predictions: Arrays) -> Measure:
    formula, variant = metrics.split_metric_name(metric)
    return TASK_SPECS[task].load_definition().build_measure(formula, variant, items, predictions)
