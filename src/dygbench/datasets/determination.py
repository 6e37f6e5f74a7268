"""Statistical tests of whether one feature alone determines a class or a value."""

from collections.abc import Callable
from math import lgamma

import numpy as np

from dygbench.data.containers import Array

# (steps, nodes) -> (row, column) values, NaN where there is none
type NodeValueLookup = Callable[[Array, Array], Array]

MAX_CLASS_ROWS = 20_000
MAX_VALUE_ROWS = 2_000
_SCREENING_ROWS = 500
# A feature determines the target if it has at most this fraction of a baseline's errors.
_MAX_ERROR_RATIO = 0.01
_MIN_BASELINE_ERRORS = 15
_TIE_WEIGHT = 0.1  # rounding a copy ties some pairs, but reverses none
# The negative log-probability that shuffled labels would fit as well. Intervals need more than
# codes, because a strong continuous feature separates a small sample too.
_MIN_CODE_EVIDENCE = np.log(1e6)
_MIN_INTERVAL_EVIDENCE = np.log(1e15)


def sample_label_runs(nodes: Array, labels: Array, rng: np.random.Generator) -> Array:
    """One row index from each run of equal labels of a node. The rows are in time order.

    Otherwise any feature that identifies a node would seem to determine its constant label.
    """
    order = np.argsort(nodes, kind="stable")
    is_start = (np.diff(nodes[order], prepend=-1) != 0) | (np.diff(labels[order], prepend=-1) != 0)
    starts = np.flatnonzero(is_start)
    rows = order[rng.integers(starts, np.append(starts[1:], len(order)))] if len(starts) else starts
    return rng.permutation(rows)[:MAX_CLASS_ROWS]


def determines_class(feature: Array, labels: Array) -> bool:
    """Whether each value of `feature` has one label, or each label one interval of values."""
    is_known = ~np.isnan(feature)
    feature, labels = feature[is_known], labels[is_known].astype(np.int64)
    if not len(labels) or _is_excluded_by_screening(feature, labels):
        return False
    codes = np.unique(feature, return_inverse=True)[1]
    keys, counts = np.unique(codes << 32 | labels, return_counts=True)
    starts = np.flatnonzero(np.diff(keys >> 32, prepend=-1))
    value_counts = np.bincount(codes)
    error_count = len(labels) - np.maximum.reduceat(counts, starts).sum()
    if error_count > _MAX_ERROR_RATIO * len(labels):
        return False
    value_labels = keys[starts] & 0xFFFFFFFF

    # A value that occurs once fits any label, so only repeated values are evidence of a code.
    repeated_labels = labels[value_counts[codes] > 1]
    if 2 * len(repeated_labels) >= len(labels):
        baseline_errors = len(repeated_labels) - np.bincount(repeated_labels).max()
        evidence = _compute_log_permutations(repeated_labels)
        evidence -= _compute_log_permutations(value_labels[value_counts > 1])
        if error_count <= _MAX_ERROR_RATIO * baseline_errors and evidence >= _MIN_CODE_EVIDENCE:
            return True
    class_count = np.count_nonzero(np.bincount(labels))
    if error_count or np.count_nonzero(np.diff(value_labels)) >= class_count:
        return False
    return bool(
        _compute_log_permutations(labels) - lgamma(class_count + 1) >= _MIN_INTERVAL_EVIDENCE
    )


def find_monotone_features(
    get_features: NodeValueLookup,
    get_target: NodeValueLookup,
    steps: Array,
    nodes: Array,
    lead: int,
    rng: np.random.Generator,
) -> Array:
    """Mark each feature that is monotone in the target `lead` steps later.

    `steps` and `nodes` are a random sample of distinct inputs. A feature must order pairs of
    targets far better than the current target does, which exempts smooth and persistent series.
    The pairs are from one node, from any two nodes, and of increments, which reveal a copy of a
    cumulative series.
    """

    def gather_columns(steps: Array, nodes: Array) -> Array:
        """(row, 2 + feature): the later target, the current target, and the features."""
        parts = (
            get_target(steps + lead, nodes),
            get_target(steps, nodes),
            get_features(steps, nodes),
        )
        return np.concatenate(parts, axis=1)

    values = gather_columns(steps, nodes)
    increments = values - gather_columns(steps - 1, nodes)
    within_node = np.concatenate(
        [increments, values - gather_columns(rng.permutation(steps), nodes)]
    )
    across_nodes = np.diff(values, axis=0)
    if np.isnan(across_nodes[:, 1]).all():
        across_nodes[:, 1] = 0  # no current target is known, so it orders no pair
    differences = within_node, across_nodes, np.diff(increments, axis=0)
    return np.asarray(np.any([_mark_concordant(pairs) for pairs in differences], axis=0))


def _is_excluded_by_screening(feature: Array, labels: Array) -> bool:
    """A fast exit: too few values repeat for a code, and the first rows rule out intervals."""
    if 4 * np.count_nonzero(np.diff(np.sort(feature)) == 0) >= len(feature):
        return False
    ordered = labels[np.argsort(feature[:_SCREENING_ROWS], kind="stable")]
    return bool(np.count_nonzero(np.diff(ordered)) >= len(np.unique(ordered)))


def _mark_concordant(differences: Array) -> Array:
    """`differences` is (pair, 2 + feature), with the columns of `gather_columns`."""
    differences = differences[(np.abs(differences[:, 0]) > 0) & ~np.isnan(differences[:, 1])]
    signs = np.sign(differences[:, 1:]) * np.sign(differences[:, :1])
    baseline, features = signs[:, :1], signs[:, 1:]
    is_known = ~np.isnan(features)
    # The relation may be increasing or decreasing.
    baseline_errors = np.minimum(
        (is_known & (baseline <= 0)).sum(axis=0), (is_known & (baseline >= 0)).sum(axis=0)
    )
    errors = np.minimum((features < 0).sum(axis=0), (features > 0).sum(axis=0))
    errors = errors + _TIE_WEIGHT * (features == 0).sum(axis=0)
    is_testable = baseline_errors >= _MIN_BASELINE_ERRORS
    return np.asarray(is_testable & (errors <= _MAX_ERROR_RATIO * baseline_errors))


def _compute_log_permutations(labels: Array) -> float:
    """The logarithm of the number of distinct orders of `labels`."""
    counts = np.bincount(labels)
    return lgamma(len(labels) + 1) - sum(lgamma(count + 1) for count in counts[counts > 1].tolist())
