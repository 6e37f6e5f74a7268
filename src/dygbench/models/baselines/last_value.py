"""The last observed value."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.models.baselines.base import Baseline
from dygbench.models.baselines.node_base import fill_targets
from dygbench.types import Split


class LastValue(Baseline):
    """For a series, the node's latest observation.

    Under `missing_readings: zero_unscored` that may be a zero, as in the traffic literature.
    """

    label = "Last value"
    kinds: tuple[str, ...] = ("series",)
    tasks: tuple[str, ...] = ("node_regression",)
    baseline = True

    def count_input_steps(self, data: PreparedData) -> int:
        return 1

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        items = list_scored_items(data, split)
        targets, gap_inputs = data.node_targets.values, data.metadata.details.get("gap_inputs")
        if gap_inputs is None:
            latest = fill_targets(data)
        else:
            latest = np.where(np.isnan(targets), np.array(gap_inputs, targets.dtype), targets)
        return {"prediction": latest[items["period"], items["channel"], items["node"]]}
