"""The metrics' formulas. Each takes all the predictions that it pools at once."""

import numpy as np

from dygbench.data.containers import Array

ERRORS = ("mae", "mse", "rmse", "mape")


def split_metric_name(metric: str) -> tuple[str, str]:
    """A metric's formula and its variant: `auroc_historical` is ("auroc", "historical")."""
    formula, _, variant = metric.partition("_")
    return (metric, "") if metric == "balanced_accuracy" else (formula, variant)


def is_higher_better(metric: str) -> bool:
    return split_metric_name(metric)[0] not in ERRORS


def divide_or_nan(numerator: Array, denominator: Array) -> Array:
    """The quotient, NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def count_doubled_wins(positive: Array, negative: Array) -> Array:
    """For each positive, twice the negatives below it plus those equal. Both must be sorted."""
    wins = np.searchsorted(negative, positive, side="left")
    # Ties are rare for trained models, and a second search costs as much as both sorts.
    tied = np.flatnonzero(negative.take(wins, mode="clip") == positive)
    below = wins[tied]
    wins *= 2
    wins[tied] = below + np.searchsorted(negative, positive[tied], side="right")
    return wins


def compute_auroc(positive: Array, negative: Array) -> float:
    """The probability that a positive scores higher than a negative; a tie counts half."""
    if not len(positive) or not len(negative):
        return float("nan")
    wins = count_doubled_wins(np.sort(positive), np.sort(negative))
    return int(wins.sum()) / (2 * len(positive) * len(negative))


def compute_average_precision(positive: Array, negative: Array) -> float:
    """The mean over positives of the precision among all that score at least as high."""
    if not len(positive) or not len(negative):
        return float("nan")
    positive, negative = np.sort(positive), np.sort(negative)
    true_positives = len(positive) - np.searchsorted(positive, positive)
    false_positives = len(negative) - np.searchsorted(negative, positive)
    return float(np.mean(true_positives / (true_positives + false_positives)))


# The formulas below take counts per class on the last axis: the actual members of a class,
# the predicted members, and the true positives.


def compute_accuracy(actual: Array, predicted: Array, correct: Array) -> Array:
    return divide_or_nan(correct.sum(-1), actual.sum(-1))


def compute_balanced_accuracy(actual: Array, predicted: Array, correct: Array) -> Array:
    """The mean recall of the classes that occur."""
    return average_defined(divide_or_nan(correct, actual))


def compute_f1(actual: Array, predicted: Array, correct: Array) -> Array:
    """The F1 of class 1 if there are two; else the macro F1 of the actual or predicted classes."""
    scores = divide_or_nan(2 * correct, actual + predicted)
    return scores[..., 1] if scores.shape[-1] == 2 else average_defined(scores)


def average_defined(scores: Array) -> Array:
    """The mean over the last axis, ignoring NaN."""
    return divide_or_nan(np.nansum(scores, axis=-1), np.isfinite(scores).sum(-1))
