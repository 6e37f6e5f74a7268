"""scikit-learn's histogram gradient boosting, on one thread and sized to its data."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dygbench.data.containers import Array

LEARNING_RATE = 0.1
MAX_FEATURE_SHARE = 0.5  # per split
MIN_ROWS = 20  # with fewer, the prediction is a constant


class Table(NamedTuple):
    features: Array  # (row, feature); NaN where undefined
    targets: Array  # (row,) numbers or class indices


class BoostedTrees:
    """Fits trees on `training` until the loss on `validation` stops falling.

    The loss is the trained models': the absolute error, or the cross-entropy.

    Args:
        num_classes: 0 for regression.
        balances_classes: Whether classes are weighted by their inverse frequency.
    """

    def __init__(
        self,
        training: Table,
        validation: Table,
        max_trees: int,
        seed: int,
        num_classes: int = 0,
        balances_classes: bool = False,
    ) -> None:
        features, targets = training
        self._num_classes, self._estimator = num_classes, None
        self._columns = _find_varying_columns(features)
        class_weights = np.zeros(0)
        if num_classes:
            counts = np.bincount(targets, minlength=num_classes)
            class_weights = np.where(counts, 1.0, 0.0)
            if balances_classes:
                class_weights *= len(targets) / np.count_nonzero(counts) / np.maximum(counts, 1)
            self._constant = counts * class_weights / (counts @ class_weights)
            validation = Table(*(column[counts[validation.targets] > 0] for column in validation))
        else:
            self._constant = np.median(targets)
        if len(targets) < MIN_ROWS or not len(self._columns) or np.ptp(targets) == 0:
            return
        arguments = {}
        if len(validation.targets):
            arguments = {
                "X_val": validation.features[:, self._columns],
                "y_val": validation.targets,
            }
        if balances_classes:
            arguments["sample_weight"] = class_weights[targets]
            if "y_val" in arguments:
                arguments["sample_weight_val"] = class_weights[validation.targets]
        self._estimator = _build_estimator(len(targets), bool(num_classes), max_trees, seed)
        self._estimator.set_params(early_stopping="y_val" in arguments)
        with _limit_threads():
            self._estimator.fit(features[:, self._columns], targets, **arguments)

    def predict(self, features: Array) -> Array:
        """(row,) numbers, or (row, class) probabilities."""
        if self._estimator is None:
            return np.full((len(features), *self._constant.shape), self._constant)
        features = features.take(self._columns, axis=1)
        with _limit_threads():
            if not self._num_classes:
                return np.asarray(self._estimator.predict(features))
            probabilities = np.zeros((len(features), self._num_classes))
            probabilities[:, self._estimator.classes_] = self._estimator.predict_proba(features)
        return probabilities


def _find_varying_columns(features: Array) -> Array:
    """The columns with two distinct values. NaN counts as a value."""
    is_nan = np.isnan(features)
    return np.flatnonzero(((features != features[0]) & ~(is_nan & is_nan[0])).any(axis=0))


def _build_estimator(num_rows: int, is_classifier: bool, max_trees: int, seed: int) -> Any:
    from sklearn import ensemble

    settings = {
        "learning_rate": LEARNING_RATE,
        "max_iter": max_trees,
        "max_leaf_nodes": int(np.clip(num_rows**0.5 / 8, 4, 63)),
        "min_samples_leaf": int(np.clip(num_rows**0.5 / 5, 5, 100)),
        "max_features": MAX_FEATURE_SHARE,
        "random_state": seed,
    }
    if is_classifier:
        return ensemble.HistGradientBoostingClassifier(l2_regularization=1.0, **settings)
    return ensemble.HistGradientBoostingRegressor(loss="absolute_error", **settings)


def _limit_threads() -> AbstractContextManager[object]:
    return _get_thread_controller().limit(limits=1)


@cache
def _get_thread_controller() -> Any:
    """It controls only the libraries that are loaded, so scikit-learn must be imported first."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
