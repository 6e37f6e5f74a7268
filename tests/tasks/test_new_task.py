"""A new task is one `TaskSpec` entry and the classes that it names."""

import numpy as np
import pandas as pd

from dygbench.config.models import resolve_model_class
from dygbench.config.plan import DatasetConfig, Experiment, Trial
from dygbench.config.specs import TASK_SPECS, TaskSpec
from dygbench.data.containers import ptr_to_group_index
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset
from dygbench.models.snapshots.gclstm import GCLSTM
from dygbench.tasks.definitions.nodes import NodeRegressionDefinition
from dygbench.training.trials import fit_trials


class OutDegreeDefinition(NodeRegressionDefinition):
    """Predict each node's out-degree in the next snapshot."""

    def build_labels(self, raw, dataset):
        degrees = np.zeros((len(raw.times), 1, len(raw.node_ids)), np.float32)
        np.add.at(degrees, (ptr_to_group_index(raw.offsets), 0, raw.source), 1)
        return degrees


OUT_DEGREE = TaskSpec(
    "out_degree",
    "out-degree prediction",
    kinds=("snapshots",),
    metrics=("mae", "rmse"),
    headline_metrics=("mae",),
    definition=f"{__name__}:OutDegreeDefinition",
    objective=TASK_SPECS["node_regression"].objective,
)


def test_task_spec_is_enough_to_prepare_train_and_score_a_new_task(monkeypatch):
    monkeypatch.setitem(TASK_SPECS, "out_degree", OUT_DEGREE)
    # Each node's out-degree alternates between 1 and 3, so any constant has an MAE of 1 or more.
    edges = pd.DataFrame(
        {"source": node, "target": (node + offset) % 8, "time": step}
        for step in range(30)
        for node in range(8)
        for offset in range(1, 4 if (node + step) % 2 else 2)
    )
    dataset = DatasetConfig(
        name="degrees",
        kind="snapshots",
        task="out_degree",
        select_by="mae",
        source={"every": 1},
        training={"max_epochs": 30},
    )
    data = prepare_graph(load_dataset(dataset, {"path": edges}).graph, dataset)
    experiment = Experiment(dataset=dataset, model=resolve_model_class(GCLSTM), grid={})
    model_config = {"dim": 8, "k": 1, "normalization": "sym"}
    [fitted] = fit_trials(experiment, model_config, [Trial(seed=0, lr=0.03, weight_decay=0)], data)
    assert data.node_targets.values[:2, 0, :2].tolist() == [[1, 3], [3, 1]]
    assert set(fitted.record.test) == {"mae", "rmse"} and fitted.record.test["mae"] < 0.5
