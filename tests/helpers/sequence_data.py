"""Small generated data sets, and short ways to train on them."""

from dataclasses import replace

import numpy as np
import torch

from dygbench.config.declaration import list_built_in_models
from dygbench.config.plan import DatasetConfig, Experiment, TrainingConfig, Trial
from dygbench.config.protocol import ProtocolConfig
from dygbench.config.specs import TASK_SPECS
from dygbench.data.containers import NodeRows, SeriesData, SnapshotData, counts_to_ptr
from dygbench.data.prepare import prepare_graph
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task

ARCHITECTURES = {
    "a3tgcn": {"dim": 3, "periods": 3},
    "dcrnn": {"dim": 3, "k": 3},
    "gcrn_gru": {"dim": 3, "k": 3, "normalization": "none"},
    "gcrn_lstm": {"dim": 3, "k": 3, "normalization": "sym"},
    "tgcn": {"dim": 3},
    "dyngesn": {"dim": 4, "leakage": 0.5, "sigma": 0.9},
    "evolvegcn_h": {"dim": 4, "normalization": "sym"},
    "evolvegcn_o": {"dim": 4, "normalization": "none"},
    "gclstm": {"dim": 3, "k": 2, "normalization": "rw"},
    "lrgcn": {"dim": 3, "bases": 2},
}
MODELS = list(ARCHITECTURES)
TRIAL = Trial(seed=1, lr=0.01, weight_decay=0.001)


def make_series(steps=24, missing=0.1, symmetric=False):
    """Node 4 is a sink, node 5 is isolated, and node 2 has a self-loop."""
    random = np.random.default_rng(0)
    source, target = np.array([[3, 0, 1, 2, 0, 2, 3], [4, 1, 2, 0, 4, 2, 1]], np.int32)
    weight = random.uniform(0.5, 2, 7).astype(np.float32)
    if symmetric:
        back = source != target
        source, target = np.r_[source, target[back]], np.r_[target, source[back]]
        weight = np.r_[weight, weight[back]]
    values = random.normal(5, 2, (steps, 6, 2)).astype(np.float32)
    values[random.random(values.shape) < missing] = np.nan
    return SeriesData(
        node_ids=list("abcdef"),
        source=source,
        target=target,
        weight=weight,
        times=np.arange(steps),
        values=values,
        channels=["speed", "load"],
        measured=(0, 1),
    )


def build_snapshot_data(graphs, nodes, **fields):
    """From one set of (source, target) per step."""
    pairs = np.array([pair for graph in graphs for pair in sorted(graph)], np.int32)
    return SnapshotData(
        node_ids=[str(node) for node in range(nodes)],
        source=pairs[:, 0].copy(),
        target=pairs[:, 1].copy(),
        weight=(1 + pairs.sum(axis=1) % 3).astype(np.float32),
        times=np.arange(len(graphs)),
        offsets=counts_to_ptr([len(graph) for graph in graphs]),
        **fields,
    )


def make_random_graphs(steps, nodes, edges, seed=0):
    random = np.random.default_rng(seed)
    graphs = [set(map(tuple, random.integers(nodes, size=(edges, 2)))) for _ in range(steps)]
    graphs[5] = set()
    return graphs


def make_sparse_links(steps=24, nodes=130):
    """So few edges that nodes are skipped, shared and picked."""
    return build_snapshot_data(make_random_graphs(steps, nodes, 2), nodes)


def make_undirected_links(steps=24):
    graphs = make_random_graphs(steps, 12, 6)
    graphs = [graph | {(b, a) for a, b in graph} for graph in graphs]
    return build_snapshot_data(graphs, 12, directed=False)


def make_featured_links(steps=24):
    features = np.random.default_rng(1).normal(size=(130, 2)).astype(np.float32)
    return replace(make_sparse_links(steps), features=features)


def build_node_rows(present, values):
    return NodeRows(
        offsets=counts_to_ptr(present.sum(axis=1)),
        node=np.nonzero(present)[1].astype(np.int32),
        values=values[present],
    )


def make_labeled_snapshots(classes=None, presence=1.0, steps=24, nodes=14):
    """The first feature gives away a class, or the next step's label."""
    random = np.random.default_rng(2)
    exists = random.random((steps, nodes)) < presence
    if presence < 1:
        exists[:, 0] = np.arange(steps) == 3
        exists[7] = False
    graphs = [
        {(a, b) for a, b in graph if exists[step, a] and exists[step, b]}
        for step, graph in enumerate(make_random_graphs(steps, nodes, nodes))
    ]
    features = random.normal(size=(steps, nodes, 2)).astype(np.float32)
    if classes:
        shares = np.arange(classes, 0, -1) ** 2
        labels = random.choice(classes, (steps, nodes), p=shares / shares.sum()).astype(np.int32)
        features[:, :, 0] = labels
    else:
        labels = 10 + 3 * np.roll(features[:, :, 0], 1, axis=0)
    return build_snapshot_data(
        graphs,
        nodes,
        features=build_node_rows(exists, features),
        labels=build_node_rows(exists & (random.random(exists.shape) < 0.8), labels),
        classes=[f"class {index}" for index in range(classes)] if classes else None,
    )


def build_sequence_dataset(raw, protocol="standard", epochs=3, patience=50, overrides=(), **fields):
    kind = "series" if isinstance(raw, SeriesData) else "snapshots"
    task = "node_regression"
    if kind == "snapshots" and (raw.labels is None or raw.classes):
        task = "node_classification" if raw.classes else "link"
    return DatasetConfig(
        name="small",
        kind=kind,
        task=task,
        protocol=ProtocolConfig.from_base(protocol, **{"window": 4, **dict(overrides)}),
        training=TrainingConfig(max_epochs=epochs, patience=patience),
        **{"select_by": TASK_SPECS[task].metrics[0], **fields},
    )


def build_sequence_experiment(raw, model, folder, **settings):
    dataset = build_sequence_dataset(raw, **settings)
    return Experiment(dataset=dataset, model=list_built_in_models()[model], grid={}), prepare_graph(
        raw, dataset, folder
    )


def build_sequence_task(raw, model, folder, axes=(), dtype=torch.float64, **settings):
    cell, data = build_sequence_experiment(raw, model, folder, **settings)
    return make_task(data, cell, ARCHITECTURES[model] | dict(axes), dtype=dtype)


def train_sequence_trials(task, trials=(TRIAL,)):
    cohort = TrialCohort(task, [TrialState(task, trial) for trial in trials])
    while cohort.list_running():
        cohort.run_epoch()
    return cohort.members


def predict_sequence_split(task, member, part="test"):
    [predictions] = predict_split(task, build_stacks(task, [member]), part, replay=True)
    return predictions
