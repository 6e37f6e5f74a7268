"""What the baselines for node targets share."""

import warnings

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.observations import forward_fill
from dygbench.data.prepared import PreparedData


def get_training_targets(data: PreparedData) -> Array:
    """(input step, channel, node): the targets that follow the training split's steps, or NaN."""
    return data.node_targets.values[1 : data.metadata.parts["train"][1] + 1]


def compute_median(values: Array, default: Array | float, axis: int | tuple[int, ...] = 0) -> Array:
    """The median without NaNs, with `axis` kept; `default` where all values are NaN."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of all-NaN slices
        medians = np.nanmedian(values, axis=axis, keepdims=True)
    return np.where(np.isnan(medians), default, medians)


def compute_node_medians(data: PreparedData) -> Array:
    """(1, channel, node). A node without a training target takes its channel's median."""
    targets = get_training_targets(data)
    return compute_median(targets, compute_median(targets, 0.0, axis=(0, 2)))


def fill_targets(data: PreparedData) -> Array:
    """(step, channel, node): the latest known target, or the training median before the first."""
    return forward_fill(data.node_targets.values, default=compute_node_medians(data)[0])
