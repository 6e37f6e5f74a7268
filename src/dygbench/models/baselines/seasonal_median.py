"""Each node's training median at the same point of the data's period."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.models.baselines.base import Baseline
from dygbench.models.baselines.node_base import (
    compute_median,
    compute_node_medians,
    get_training_targets,
)
from dygbench.types import Split


class SeasonalMedian(Baseline):
    label = "Seasonal median"
    kinds = ("series", "snapshots")
    tasks = ("node_regression",)
    baseline = True
    uses = ("clock",)

    def count_input_steps(self, data: PreparedData) -> int:
        return 1

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        training_targets, node_medians = get_training_targets(data), compute_node_medians(data)
        phases = data.node_targets.phases
        if phases is None:
            phases = np.arange(len(data.times)) % (data.node_targets.period or 1)
        training_phases = phases[1 : len(training_targets) + 1]
        order = np.argsort(training_phases, kind="stable")
        seen_phases, starts = np.unique(training_phases[order], return_index=True)
        medians = [
            compute_median(training_targets[steps], node_medians)
            for steps in np.split(order, starts[1:])
        ]
        # Phases without a training step share the last row of `table`.
        table = np.concatenate([*medians, node_medians])
        step_rows = np.where(np.isin(phases, seen_phases), np.searchsorted(seen_phases, phases), -1)
        items = list_scored_items(data, split)
        rows = step_rows[items["period"] + items["horizon"]]
        return {"prediction": table[rows, items["channel"], items["node"]]}
