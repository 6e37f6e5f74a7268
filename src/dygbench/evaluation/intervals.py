"""Prediction intervals for forecasts, by split conformal calibration on the validation errors.

An error is divided by its node's scale, so that nodes of different magnitude share one quantile per
step ahead and channel. The scales come from the training split, which keeps the calibration valid.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.errors import UserError
from dygbench.evaluation.measures import Arrays

DEFAULT_LEVEL = 0.9


@dataclass(frozen=True)
class IntervalCalibration:
    """The half-widths of one forecaster's intervals.

    Attributes:
        quantiles: (step ahead, channel) of the scaled absolute errors; infinite where the
            validation split has too few errors for the level.
        scales: (channel, node + 1). The last column serves nodes that the data does not have.
    """

    quantiles: Array
    scales: Array

    def compute_half_widths(self, items: Arrays) -> Array:
        """(item,) for the columns "horizon" (from 1), "channel" and "node", which are indices."""
        channel, node = items["channel"], np.minimum(items["node"], self.scales.shape[1] - 1)
        return np.asarray(
            self.quantiles[items["horizon"] - 1, channel] * self.scales[channel, node]
        )


class IntervalCalibrator:
    """Calibrates any number of forecasters on the validation split of `data`."""

    def __init__(self, data: PreparedData) -> None:
        items = list_scored_items(data, "validation")
        self._scales = _compute_node_scales(data)
        self._shape = data.horizon, len(self._scales)
        self._targets = items["target"]
        self._item_scales = self._scales[items["channel"], items["node"]]
        group = np.ravel_multi_index((items["horizon"] - 1, items["channel"]), self._shape)
        stops = np.cumsum(np.bincount(group, minlength=math.prod(self._shape)))
        self._group_rows = np.split(np.argsort(group, kind="stable"), stops[:-1])

    def calibrate_intervals(
        self, forecast: Array, level: float = DEFAULT_LEVEL
    ) -> IntervalCalibration:
        """`forecast` is (item,), the forecaster's predictions for the validation split.

        Raises:
            UserError: `level`, the intended coverage, is not between 0 and 1.
        """
        if not 0 < level < 1:
            raise UserError(
                f"The interval level must be between 0 and 1, such as 0.9, not {level}."
            )
        errors = np.abs(np.subtract(forecast, self._targets, dtype=np.float64)) / self._item_scales
        quantiles = [compute_conformal_quantile(errors[rows], level) for rows in self._group_rows]
        return IntervalCalibration(np.reshape(quantiles, self._shape), self._scales)


def compute_conformal_quantile(errors: Array, level: float) -> float:
    """The ceil((n + 1) * level)-th smallest of n `errors`; infinite if that exceeds n."""
    rank = math.ceil((len(errors) + 1) * Fraction(str(level)))
    return float(np.partition(errors, rank - 1)[rank - 1]) if rank <= len(errors) else math.inf


def average_forecasts(runs: Iterable[Arrays | None]) -> Array | None:
    """(item,) the mean of the runs' "prediction"; None if there is no run, or one is None."""
    total, num_runs = np.zeros(1), 0
    for predictions in runs:
        if predictions is None:
            return None
        total, num_runs = total + predictions["prediction"], num_runs + 1
    return total / num_runs if num_runs else None


def _compute_node_scales(data: PreparedData) -> Array:
    """(channel, node + 1) the mean absolute change per step of the training targets.

    The channel's mean counts as one more observation, and serves nodes without any change.
    """
    stop = data.metadata.parts["train"][1] + data.metadata.task_spec.lead
    changes = np.abs(np.diff(data.node_targets.values[:stop], axis=0))
    is_known = ~np.isnan(changes)
    sums, counts = changes.sum(0, np.float64, where=is_known), is_known.sum(0)
    means = sums.sum(1, keepdims=True) / np.maximum(counts.sum(1, keepdims=True), 1)
    means[means == 0] = 1
    return np.hstack([np.where(sums > 0, (sums + means) / (counts + 1), means), means])
