"""A pooled metric under any weighting of time bins, from sufficient statistics per bin.

A bootstrap sample and an interval of the test period are each a row of weights on the bins, so
scoring them does not iterate over the items again.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from dygbench.data.containers import Array
from dygbench.evaluation import metrics
from dygbench.evaluation.measures import (
    BinaryScores,
    ClassDecisions,
    ItemLosses,
    Measure,
    RankingScores,
)

type ReweightedMetric = Callable[[Array], Array]  # (sample, bin) weights -> (sample,) scores
# The score histograms' edges are this many quantiles of the positives and of the negatives.
NUM_QUANTILES = 256


def make_reweighted_metric(measure: Measure, bin_index: Array, num_bins: int) -> ReweightedMetric:
    """Aggregate `measure` per time bin. The returned function holds no per-item arrays.

    Args:
        measure: One run's inputs to one metric.
        bin_index: (item,), each item's time bin.
        num_bins: The number of time bins.
    """
    match measure:
        case ItemLosses(rows, values, power, item_weights):
            weighted = values if item_weights is None else values * item_weights
            sums = np.bincount(bin_index[rows], weighted, num_bins)
            sizes = np.bincount(bin_index[rows], item_weights, num_bins)
            return lambda weights: metrics.divide_or_nan(weights @ sums, weights @ sizes) ** power
        case ClassDecisions(rows, actual, predicted, num_classes, formula):
            item_bins, correct = bin_index[rows], actual == predicted
            groups = (
                (item_bins, actual),
                (item_bins, predicted),
                (item_bins[correct], actual[correct]),
            )
            counts = [_count_pairs(row, column, (num_bins, num_classes)) for row, column in groups]
            return lambda weights: formula(*(weights @ count for count in counts))
        case RankingScores(problems, rank_formula):
            compute_score = (
                _compute_weighted_auroc
                if rank_formula is metrics.compute_auroc
                else _compute_weighted_ap
            )
            class_metrics = [
                partial(compute_score, *_compute_histograms(binary_scores, bin_index, num_bins))
                for binary_scores in problems
            ]
            return lambda weights: metrics.average_defined(
                np.stack([metric(weights) for metric in class_metrics], axis=-1)
            )


def _count_pairs(row: Array, column: Array, shape: tuple[int, int]) -> Array:
    flat_index = row.astype(np.intp) * shape[1] + column
    return np.bincount(flat_index, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float64)


def _compute_histograms(
    binary_scores: BinaryScores, bin_index: Array, num_bins: int
) -> tuple[Array, Array]:
    """The (bin, score level) counts of the positives and of the negatives; levels ascend."""
    sides = (
        (binary_scores.positive_rows, binary_scores.positive),
        (binary_scores.negative_rows, binary_scores.negative),
    )
    edges = np.unique(np.concatenate([_compute_histogram_edges(scores) for _, scores in sides]))
    positive, negative = (
        _count_pairs(
            bin_index[rows],
            np.searchsorted(edges, scores, side="right"),
            (num_bins, len(edges) + 1),
        )
        for rows, scores in sides
    )
    return positive, negative


def _compute_histogram_edges(scores: Array) -> Array:
    edges = np.sort(scores)[:: 1 + len(scores) // NUM_QUANTILES].astype(np.float64)
    # A score that many items share, which is common for baselines, gets a separate level.
    shared = edges[1:][edges[1:] == edges[:-1]]
    return np.concatenate([edges, np.nextafter(shared, np.inf)])


def _compute_weighted_auroc(positive: Array, negative: Array, weights: Array) -> Array:
    wins = positive @ (negative.cumsum(1) - negative / 2).T  # (positive's bin, negative's bin)
    pairs = (weights @ positive.sum(1)) * (weights @ negative.sum(1))
    return metrics.divide_or_nan(((weights @ wins) * weights).sum(1), pairs)


def _compute_weighted_ap(positive: Array, negative: Array, weights: Array) -> Array:
    positive, negative = positive[:, ::-1], negative[:, ::-1]
    levels = positive.any(0)
    true_positives = positive.cumsum(1)[:, levels]
    precision = weights @ true_positives
    precision /= np.maximum(weights @ (true_positives + negative.cumsum(1)[:, levels]), 1)
    summed = ((precision @ positive[:, levels].T) * weights).sum(1)
    return metrics.divide_or_nan(summed, weights @ positive.sum(1))
