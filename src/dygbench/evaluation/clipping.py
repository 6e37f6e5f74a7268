"""Differences between models per time bin, clipped so that a few extreme bins cannot dominate.

This is one reweighting step of Huber's estimator, started at the median. A bin has one weight for
all runs of a pair, so the estimate is linear in the runs and keeps the seeds' variance. Ranks would
lose that variance whenever two models' runs do not overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dygbench.data.containers import Array
from dygbench.evaluation.metrics import average_defined


@dataclass(frozen=True)
class ClippedDifferences:
    """First model minus second, for the pairs of `np.triu_indices(num_models, 1)`."""

    means: Array  # (pair,)
    bin_effects: Array  # (pair, bin): each bin's centered influence on `means`
    seed_effects: list[Array]  # per model, (pair, run): the same for each run


def clip_differences(bin_scores: Sequence[Array], quantile: float) -> ClippedDifferences:
    """Clip each pair at `quantile` of its bins' non-zero distances from the median difference.

    `bin_scores` holds a (run, bin) array per model, with NaN where the metric is undefined.
    A `quantile` of 1 clips nothing.
    """
    first, second = np.triu_indices(len(bin_scores), 1)
    means = np.array([average_defined(scores.T) for scores in bin_scores])
    residuals = [np.nan_to_num(runs - mean) for runs, mean in zip(bin_scores, means, strict=True)]
    seed_variance = np.array([runs.var(0) / max(1, len(runs) - 1) for runs in residuals])

    differences = means[first] - means[second]
    valid_mask = np.isfinite(differences)
    # Undefined bins count as zeros, so that a few defined ones are weak evidence. `scale` restores
    # the metric's units.
    scale = valid_mask * valid_mask.shape[1] / np.maximum(valid_mask.sum(1, keepdims=True), 1)
    differences = np.nan_to_num(differences) * scale
    distances = np.abs(differences - np.median(differences, axis=1, keepdims=True))
    # A bin is also extreme if the seeds' standard error is, even where their mean is not.
    seed_errors = np.sqrt(seed_variance[first] + seed_variance[second]) * scale
    weights = _compute_clip_weights(np.maximum(distances, seed_errors), quantile)

    shares = weights / weights.sum(1, keepdims=True)
    clipped_means = (shares * differences).sum(1, keepdims=True)
    # The sandwich estimate: only bins that are not clipped follow a shift of the differences.
    slope = np.where((weights < 1) & (distances > seed_errors), 0, weights).mean(1, keepdims=True)
    return ClippedDifferences(
        means=clipped_means[:, 0],
        bin_effects=weights * (differences - clipped_means) / slope,
        seed_effects=[
            ((first == index) * 1.0 - (second == index))[:, None] * ((shares * scale) @ runs.T)
            for index, runs in enumerate(residuals)
        ],
    )


def _compute_clip_weights(magnitudes: Array, quantile: float) -> Array:
    """The factors in (0, 1] that reduce each row of `magnitudes` to at most its bound."""
    zero_counts = (magnitudes == 0).sum(1, keepdims=True)
    last_index = magnitudes.shape[1] - 1
    indices = zero_counts + np.ceil(quantile * (last_index - zero_counts)).astype(np.intp)
    bounds = np.take_along_axis(np.sort(magnitudes), np.minimum(indices, last_index), axis=1)
    return np.divide(bounds, magnitudes, out=np.ones_like(magnitudes), where=magnitudes > bounds)
