"""Pairwise significance tests of models' scores, by a bootstrap over time blocks and seeds.

A pair has two statistics: the mean of its differences per time bin with extreme bins clipped,
which outages cannot dominate, and without clipping, which has more power where there are none.
Both count only in the direction of the pooled difference and up to its size.

Time blocks are resampled jointly for all models, seeds independently for each, and every statistic
is compared with the largest standardized one among all pairs (max-T). A plain bootstrap of ten
blocks and five seeds is anti-conservative, so three small-sample corrections apply: for the
dependence that crosses blocks, for the bias of a resampled variance, and Welch's for its noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from dygbench.data.containers import Array
from dygbench.evaluation import dependence
from dygbench.evaluation.clipping import clip_differences
from dygbench.evaluation.reweighting import ReweightedMetric

SIGNIFICANCE_LEVEL = 0.05
NUM_RESAMPLES = 2000
MIN_BLOCKS = 10
MAX_BLOCKS = 20
MAX_TIME_BINS = 120
CLIP_QUANTILE = 0.6


@dataclass(frozen=True)
class ModelRuns:
    """One model's assessed runs under one metric."""

    scores: Sequence[float]
    reweighted: Sequence[ReweightedMetric]

    def compute_mean(self, weights: Array) -> Array:
        """(sample,): the mean score over runs under (sample, bin) `weights`."""
        return np.mean([run(weights) for run in self.reweighted], axis=0)


@dataclass(frozen=True)
class PairwiseComparison:
    """Symmetric (model, model) matrices."""

    p_values: Array  # adjusted over all pairs
    margins: Array  # half-widths of simultaneous intervals around the pooled differences
    seed_shares: Array  # the seeds' share of the clipped statistic's variance
    opposed: Array  # whether the clipped and the pooled difference have opposite signs


def assign_time_bins(times: Array) -> tuple[Array, int]:
    """Group items into at most MAX_TIME_BINS bins. Items with equal times share a bin.

    Args:
        times: (item,), sorted.

    Returns:
        The (item,) bin indices, and the number of bins.
    """
    time_index = np.cumsum(np.diff(times, prepend=times[:1]) != 0)
    num_times = int(time_index[-1]) + 1
    num_bins = min(num_times, MAX_TIME_BINS)
    return (time_index * num_bins // num_times).astype(np.int16), num_bins


def make_block_weights(num_bins: int, num_blocks: int) -> Array:
    """(block, bin): 0/1 weights that partition the bins into `num_blocks` consecutive blocks."""
    return np.eye(num_blocks)[np.arange(num_bins) * num_blocks // num_bins].T


def choose_block_count(models: Sequence[ModelRuns], num_bins: int) -> int:
    """The number of time blocks for `compare_models`; below MIN_BLOCKS no test is valid.

    A block spans six correlation times of the differences if possible, and less than one only if
    the differences are cyclic.
    """
    correlation_time, is_cyclic = 1.0, False
    if len(models) > 1:
        series = clip_differences(_score_bins(models, num_bins), CLIP_QUANTILE).bin_effects
        correlation_time = dependence.estimate_correlation_time(series)
        if num_bins >= MIN_BLOCKS:
            is_cyclic = dependence.detect_cycles(series, num_bins / MIN_BLOCKS).mean() >= 0.5
    preferred = min(max(MIN_BLOCKS, int(num_bins / (6 * correlation_time))), MAX_BLOCKS)
    return preferred if is_cyclic else max(1, min(preferred, int(num_bins / correlation_time)))


def compare_models(
    models: Sequence[ModelRuns], num_bins: int, num_blocks: int, seed: int = 0
) -> PairwiseComparison:
    """Test every pair of `models`. An interval excludes zero iff p <= SIGNIFICANCE_LEVEL.

    Args:
        models: Their runs under one metric.
        num_bins: From `assign_time_bins`.
        num_blocks: From `choose_block_count`.
        seed: Of the resampling.
    """
    rng = np.random.default_rng(seed)
    first, second = np.triu_indices(len(models), 1)
    membership = make_block_weights(num_bins, num_blocks)
    block_counts = rng.multinomial(num_blocks, np.full(num_blocks, 1 / num_blocks), NUM_RESAMPLES)
    block_weights = block_counts.T / (block_counts @ membership.sum(1))
    seed_weights = [_sample_seed_weights(len(model.scores), rng) for model in models]
    bin_scores = _score_bins(models, num_bins)
    # From here on, the first axis is the statistic (clipped, unclipped) and the second the pair.
    statistics = [clip_differences(bin_scores, quantile) for quantile in (CLIP_QUANTILE, 1)]

    shortfall = np.array(
        [dependence.compute_variance_shortfall(s.bin_effects, num_blocks) for s in statistics]
    )
    block_effects = np.array([s.bin_effects for s in statistics]) @ membership.T
    block_effects *= np.sqrt(shortfall)[..., None]
    seed_effects = [np.array(e) for e in zip(*(s.seed_effects for s in statistics), strict=True)]
    time_variance = _compute_variance(block_effects, block_weights)
    seed_variances = list(map(_compute_variance, seed_effects, seed_weights, strict=True))
    variance = time_variance + sum(seed_variances)
    # A larger correction for dependence leaves fewer degrees of freedom.
    variance_noise = time_variance**2 / np.maximum(num_blocks / shortfall, 3)
    for model, seed_variance in zip(models, seed_variances, strict=True):
        variance_noise += seed_variance**2 / max(1, len(model.scores) - 1)
    degrees_of_freedom = np.divide(
        variance**2,
        variance_noise,
        out=np.full_like(variance_noise, num_blocks - 1),
        where=variance_noise > 0,
    )

    means = np.array([np.mean(model.scores) for model in models])
    pooled = means[first] - means[second]
    # The limit keeps a metric's bias in small bins, which AP and F1 have, from being significant.
    effect = np.minimum(np.array([s.means for s in statistics]) * np.sign(pooled), np.abs(pooled))
    # A lower bound on the standard error, so that rounding errors are never significant.
    min_error = 1e-6 * np.maximum(np.abs(means[first]), np.abs(means[second])) + 1e-30
    standard_error = np.maximum(np.sqrt(variance), min_error)

    standardized = (
        np.concatenate([block_effects, *seed_effects], axis=-1) / standard_error[..., None]
    )
    weights = np.concatenate([block_weights, *seed_weights])
    max_statistic = np.abs(standardized @ weights).max((0, 1))
    z_score = -special.ndtri(
        special.stdtr(degrees_of_freedom, -np.maximum(effect, 0) / standard_error)
    ).min(0)
    p_value = (1 + (max_statistic >= z_score[:, None]).sum(1)) / (1 + NUM_RESAMPLES)
    p_value = np.maximum(p_value, 2 * special.ndtr(-z_score))  # never below the unadjusted one
    critical_value = max(
        np.sort(max_statistic)[-int(SIGNIFICANCE_LEVEL * (1 + NUM_RESAMPLES))],
        -special.ndtri(SIGNIFICANCE_LEVEL / 2),
    )
    # The interval is centered on the pooled difference, so it also spans the distance to `effect`.
    margin = (
        standard_error * special.stdtrit(degrees_of_freedom, special.ndtr(critical_value))
        + np.abs(pooled)
        - effect
    )

    def to_matrix(values: Array, diagonal: float = 0) -> Array:
        matrix = np.full((len(models),) * 2, diagonal, values.dtype)
        matrix[first, second] = matrix[second, first] = values
        return matrix

    return PairwiseComparison(
        p_values=to_matrix(p_value, diagonal=1),
        margins=to_matrix(margin.min(0)),
        seed_shares=to_matrix(((variance - time_variance) / standard_error**2)[0]),
        opposed=to_matrix(effect[0] < 0),
    )


def _compute_variance(effects: Array, weights: Array) -> Array:
    """The variance of `effects @ weights` over the samples, without computing that product."""
    covariance = np.atleast_2d(np.cov(weights, bias=True))
    return np.maximum(((effects @ covariance) * effects).sum(-1), 0)


def _score_bins(models: Sequence[ModelRuns], num_bins: int) -> list[Array]:
    """Per model, (run, bin): the metric in each bin alone."""
    single_bins = np.eye(num_bins)
    return [np.array([run(single_bins) for run in model.reweighted]) for model in models]


def _sample_seed_weights(num_runs: int, rng: np.random.Generator) -> Array:
    """(run, sample): Rao and Wu's rescaled resample. Only `num_runs` draws would have no tails."""
    num_draws = 16
    counts = rng.multinomial(num_draws, np.full(num_runs, 1 / num_runs), NUM_RESAMPLES)
    return counts.T / math.sqrt(num_draws * max(1, num_runs - 1))
