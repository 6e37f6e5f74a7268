"""Each node's median in the training split."""

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.models.baselines.base import Baseline
from dygbench.models.baselines.node_base import compute_node_medians
from dygbench.types import Split


class NodeMedian(Baseline):
    label = "Node median"
    kinds = ("series", "snapshots")
    tasks = ("node_regression",)
    baseline = True

    def count_input_steps(self, data: PreparedData) -> int:
        return 1

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        items = list_scored_items(data, split)
        return {"prediction": compute_node_medians(data)[0, items["channel"], items["node"]]}
