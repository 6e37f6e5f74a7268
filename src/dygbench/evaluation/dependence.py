"""Serial dependence of the differences between models, and its effect on a block bootstrap.

Each function takes `series`, (pair, bin): each time bin's centered effect on a pair's difference.
"""

import numpy as np

from dygbench.data.containers import Array

_MAX_AUTOCORRELATION = 0.98


def estimate_correlation_time(series: Array) -> float:
    """The correlation time in bins of the median pair; 1 if the bins are independent."""
    return 1 / (1 - max(0.0, float(np.median(_estimate_lag_one(series)))))


def compute_variance_shortfall(series: Array, num_blocks: int) -> Array:
    """(pair,): the variance of an AR(1) series' mean, over its expected bootstrap estimate."""
    num_bins = series.shape[1]
    coefficient = _estimate_ar_coefficient(series, num_bins / num_blocks)

    def compute_variance_of_mean(length: float) -> Array:
        boundary_term = (
            2 * coefficient * (1 - coefficient**length) / (length * (1 - coefficient) ** 2)
        )
        return ((1 + coefficient) / (1 - coefficient) - boundary_term) / length

    total_variance = compute_variance_of_mean(num_bins)
    return (
        total_variance
        * num_blocks
        / (compute_variance_of_mean(num_bins / num_blocks) - total_variance)
    )


def detect_cycles(series: Array, block_length: float) -> Array:
    """Per pair, whether an autocorrelation within two block lengths is significantly negative.

    A daily cycle has a high lag-one autocorrelation, but it cancels in the mean.
    """
    lag_one = _shrink_lag_one(series)
    standard_error = np.sqrt((1 + lag_one**2) / (1 - lag_one**2) / series.shape[1])
    lags = range(1, int(2 * block_length) + 1)
    return (
        np.min([_compute_autocorrelation(series, lag) for lag in lags], axis=0)
        < -2 * standard_error
    )


def _estimate_ar_coefficient(series: Array, block_length: float) -> Array:
    """The AR(1) coefficient. An underestimate causes false positives; a noisy one loses power."""
    num_bins, shrunk = series.shape[1], _shrink_lag_one(series)
    upper_bound = shrunk + np.sqrt((1 - shrunk**2) / num_bins)  # by one standard error
    return np.where(
        detect_cycles(series, block_length), 0, np.clip(upper_bound, 0, 1 - 1 / (2 * block_length))
    )


def _shrink_lag_one(series: Array) -> Array:
    """Each pair's lag-one autocorrelation, averaged with the median over all pairs."""
    estimates = _estimate_lag_one(series)
    return (estimates + np.median(estimates)) / 2


def _estimate_lag_one(series: Array) -> Array:
    estimate = _compute_autocorrelation(series, 1)
    estimate += (1 + 4 * estimate) / series.shape[1]  # its bias in a short series
    return np.clip(estimate, -_MAX_AUTOCORRELATION, _MAX_AUTOCORRELATION)


def _compute_autocorrelation(series: Array, lag: int) -> Array:
    sum_of_squares = np.maximum(np.vecdot(series, series), 1e-300)
    return np.asarray(np.vecdot(series[:, lag:], series[:, :-lag]) / sum_of_squares)
