"""Small generated streams and snapshot sequences, and shortcuts to train on them."""

import tempfile
from pathlib import Path

import numpy as np

from dygbench.config.declaration import list_built_in_models
from dygbench.config.plan import OPTIMIZER_HYPERPARAMETERS, DatasetConfig, Experiment, Trial
from dygbench.config.protocol import ProtocolConfig
from dygbench.data.containers import EventData, SnapshotData, counts_to_ptr
from dygbench.data.negatives import prepare_links
from dygbench.data.prepare import prepare_graph
from dygbench.data.prepared import DatasetMetadata, PreparedData
from dygbench.training.baselines import predict_baseline
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task

MODELS = {
    name: spec
    for name, spec in list_built_in_models().items()
    if "events" in spec.kinds and "link" in spec.tasks
}
TRAINED = [name for name, spec in MODELS.items() if not spec.rule]
REFIT_MODELS = ("ctdne", "dyngem", "evolve2vec")  # they run in `RefitTask`, which has no kernels
# These fit again every few batches, so their tests need cheap fits.
SMALL_FITS = {
    "ctdne": {"walks": 3, "length": 3, "start_bias": "exponential", "forgetting": 30},
    "dyngem": {"first_epochs": 2, "later_epochs": 1},
    "evolve2vec": {"walks": 1, "length": 2},
}
# These score each pair separately, which makes ranking slow at their default sizes.
SMALL_PAIR_MODELS = {
    "dygformer": {"dim": 16, "neighbors": 3},
    "neurtw": {"dim": 8, "walks": 4, "neighbors": 4, "solver_steps": 2},
    "pint": {"neighbors": 3},
}


def build_events(source, target, times, features=None, nodes=None, **more):
    source, target, times = np.asarray(source), np.asarray(target), np.asarray(times)
    features = np.zeros((len(times), 0)) if features is None else features
    order = np.lexsort((target, source, times))
    return EventData(
        node_ids=[str(node) for node in range(nodes or max(source.max(), target.max()) + 1)],
        source=source[order].astype(np.int32),
        target=target[order].astype(np.int32),
        times=times[order],
        features=features[order].astype(np.float32),
        **more,
    )


def make_random_events(seed=0, events=240, nodes=30, features=2, span=120, bipartite=False, **more):
    """With repeated events, equal times and, unless bipartite, self-loops."""
    rng = np.random.default_rng(seed)
    cut = nodes // 2
    source = rng.integers(cut if bipartite else nodes, size=events)
    target = rng.integers(cut if bipartite else 0, nodes, size=events)
    times = rng.integers(span, size=events)
    source[:8], target[:8], times[:8] = source[8:16], target[8:16], times[8:16]
    values = rng.normal(3, 2, size=(events, features))
    return build_events(source, target, times, values, nodes, bipartite=bipartite, **more)


def build_event_dataset(protocol="standard", kind="events", **overrides):
    overrides.setdefault("batch_size", 16)
    protocol = ProtocolConfig.from_base(protocol, **overrides)
    return DatasetConfig(name="tiny", kind=kind, task="link", select_by="auroc", protocol=protocol)


def prepare_event_data(folder, raw, dataset=None):
    return prepare_graph(raw, dataset or build_event_dataset(), Path(tempfile.mkdtemp(dir=folder)))


def make_random_snapshots(seed=0, steps=10, nodes=14, directed=True):
    """The container and its (step, source, target) adjacency. One snapshot is empty."""
    linked = np.random.default_rng(seed).random((steps, nodes, nodes)) < 0.08
    linked[3] = False
    if not directed:
        linked |= linked.transpose(0, 2, 1)
    return build_link_snapshots(linked, directed), linked


def build_link_snapshots(linked, directed=True):
    _, source, target = np.nonzero(linked)
    return SnapshotData(
        node_ids=[str(node) for node in range(linked.shape[1])],
        source=source.astype(np.int32),
        target=target.astype(np.int32),
        times=np.arange(len(linked)) * 10,
        directed=directed,
        offsets=counts_to_ptr(linked.sum((1, 2))),
        weight=np.ones(len(source), np.float32),
    )


def prepare_link_data(folder, raw, protocol="standard", **overrides):
    """Just the links of a sequence of snapshots, with two steps each for validation and test."""
    steps = len(raw.times) - 1
    parts = {
        "train": (0, steps - 4),
        "validation": (steps - 4, steps - 2),
        "test": (steps - 2, steps),
    }
    links = prepare_links(
        raw, raw.offsets, parts, build_event_dataset(protocol, "snapshots", **overrides)
    )
    about = DatasetMetadata(
        kind="snapshots",
        task="link",
        nodes=len(raw.node_ids),
        dated=False,
        parts=parts,
        sizes={},
        statistics=links.statistics,
        details=links.details,
    )
    return PreparedData.write(Path(tempfile.mkdtemp(dir=folder)), about, links.arrays, raw.node_ids)


def get_small_config(spec, **changes):
    """A narrow and deep point of a model's grid."""
    axes = {
        axis: values[0]
        for axis, values in spec.grid.items()
        if axis not in OPTIMIZER_HYPERPARAMETERS
    }
    return (
        axes
        | {axis: value for axis, value in {"dim": 16, "layers": 2}.items() if axis in axes}
        | SMALL_FITS.get(spec.name, {})
        | SMALL_PAIR_MODELS.get(spec.name, {})
        | changes
    )


def build_event_task(data, spec, dataset=None, dtype=None, **changes):
    cell = Experiment(dataset=dataset or build_event_dataset(), model=spec, grid={})
    return make_task(data, cell, get_small_config(spec, **changes), dtype=dtype)


def train_event_trial(task, epochs=1, seed=0, lr=0.01):
    member = TrialState(task, Trial(seed=seed, lr=lr, weight_decay=1e-4))
    cohort = TrialCohort(task, [member])
    for _ in range(epochs):
        cohort.run_epoch()
    return member


def predict_event_split(task, member, part="test"):
    [predictions] = predict_split(task, build_stacks(task, [member]), part, replay=True)
    return predictions


def fit_and_predict(data, spec, dataset=None, part="test", epochs=1, **changes):
    """For trained models and rules alike."""
    if spec.rule:
        cell = Experiment(dataset=dataset or build_event_dataset(), model=spec, grid={})
        return predict_baseline(cell, get_small_config(spec, **changes), data, part)
    task = build_event_task(data, spec, dataset, **changes)
    return predict_event_split(task, train_event_trial(task, epochs), part)
