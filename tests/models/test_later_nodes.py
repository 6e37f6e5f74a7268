"""Nodes that first occur in the test part change no validation prediction of a built-in model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.event_data import (
    build_event_dataset,
    build_events,
    get_small_config,
    prepare_event_data,
)
from helpers.sequence_data import (
    build_node_rows,
    build_sequence_dataset,
    build_snapshot_data,
    make_series,
)

from dygbench.config.declaration import list_built_in_models
from dygbench.config.plan import Experiment, Trial
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.scoring import compute_selection_score
from dygbench.loaders.filter_graph import FilterGraph
from dygbench.models.blocks.training_nodes import NodeBatchNorm
from dygbench.training import loops
from dygbench.training.baselines import predict_baseline
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task

MODELS = list_built_in_models()
NODE_COUNT, STEP_COUNT, FIRST_TEST_STEP = 16, 14, 12
LATER_NODES = np.array([0, 1, 7, 8, 15])  # before, between and after the others
EARLIER_NODES = np.setdiff1d(np.arange(NODE_COUNT), LATER_NODES)


def select_nodes(with_later):
    """The nodes of the data set, and the array that maps each of all nodes to its index in it."""
    nodes = np.arange(NODE_COUNT) if with_later else EARLIER_NODES
    return nodes, np.searchsorted(nodes, np.arange(NODE_COUNT))


def create_events(with_later, directed=True, has_features=False, protocol="standard"):
    random = np.random.default_rng(0)
    nodes, index = select_nodes(with_later)
    # A source has 5 possible targets, so `never_linked` negatives exist.
    positions = random.integers(len(EARLIER_NODES), size=100)
    source = EARLIER_NODES[positions]
    target = EARLIER_NODES.take(positions + random.integers(1, 6, 100), mode="wrap")
    if with_later:
        source[90:93], target[93:98] = LATER_NODES[::2], LATER_NODES
    event_features = random.normal(size=(100, 2))
    node_features = random.normal(size=(NODE_COUNT, 2)).astype(np.float32)[nodes]
    raw = build_events(
        index[source],
        index[target],
        np.arange(100),
        event_features,
        len(nodes),
        directed=directed,
        node_features=node_features if has_features else None,
    )
    dataset = build_event_dataset(protocol, batch_size=24)
    return replace(raw, node_ids=[str(node) for node in nodes]), dataset


def create_snapshots(with_later, task, features=None, directed=True):
    """Without timed features, some earlier nodes start late too, two of them in validation."""
    random = np.random.default_rng(0)
    nodes, index = select_nodes(with_later)
    first_steps = np.full(NODE_COUNT, FIRST_TEST_STEP + (not with_later) * STEP_COUNT)
    first_steps[EARLIER_NODES] = 0
    if features != "timed":
        first_steps[EARLIER_NODES[[0, 4, 5, 8]]] = 10, 5, 10, 2
    exists = np.arange(STEP_COUNT)[:, None] >= first_steps
    linked = random.random((STEP_COUNT, NODE_COUNT, NODE_COUNT)) < 0.1
    if not directed:
        linked |= linked.transpose(0, 2, 1)
    linked &= exists[:, None] & exists[:, :, None]
    graphs = [set(map(tuple, index[np.argwhere(step)])) for step in linked]
    values = random.normal(size=(STEP_COUNT, NODE_COUNT, 3)).astype(np.float32)[:, nodes]
    exists, fields = exists[:, nodes], {"directed": directed}
    if features:
        fixed = values[0, :, :2]
        fields["features"] = (
            build_node_rows(exists, values[..., :2]) if features == "timed" else fixed
        )
    if task == "node_regression":
        fields["labels"] = build_node_rows(exists, values[..., 2])
    elif task == "node_classification":
        classes = (values[..., 2] > 0).astype(np.int32)
        fields |= {"labels": build_node_rows(exists, classes), "classes": ["low", "high"]}
    raw = build_snapshot_data(graphs, len(nodes), **fields)
    raw = replace(raw, node_ids=[str(node) for node in nodes], weight=np.ones_like(raw.weight))
    return raw, build_sequence_dataset(raw, period=3)


def create_series(with_later):
    """The graph of a series lists its nodes from the start, so only their readings can be later."""
    raw = make_series()
    raw.values[: 20 if with_later else None, [0, 3, 5]] = np.nan
    return raw, build_sequence_dataset(raw, period=3)


# Name: kind, task, the function that creates the data, and its options.
SCENARIOS = {
    "events": ("events", "link", create_events, {}),
    "undirected events": (
        "events",
        "link",
        create_events,
        {"directed": False, "has_features": True},
    ),
    "published events": ("events", "link", create_events, {"protocol": "published"}),
    "series": ("series", "node_regression", create_series, {}),
    "undirected links": (
        "snapshots",
        "link",
        create_snapshots,
        {"task": "link", "directed": False},
    ),
    **{
        f"{task}, {features or 'degree'} features": (
            "snapshots",
            task,
            create_snapshots,
            {"task": task, "features": features},
        )
        for task in ("link", "node_regression", "node_classification")
        for features in (None, "fixed", "timed")
    },
}


def predict_validation(data, dataset, spec):
    """The scores after each epoch of training, and the predictions after a replay."""
    cell = Experiment(dataset=dataset, model=spec, grid={})
    architecture = get_small_config(spec, **({"dim": 6} if "dim" in spec.grid else {}))
    if spec.rule:
        return predict_baseline(cell, architecture, data, "validation")
    task = make_task(data, cell, architecture, dtype=torch.float64)
    member = TrialState(task, Trial(seed=0, lr=0.01, weight_decay=1e-4))
    TrialCohort(task, [member]).run_epoch()
    [predictions] = predict_split(task, build_stacks(task, [member]), "validation", replay=True)
    history = member.history
    return predictions | {"loss": history.train_loss, "score": history.validation}


def compute_rounded_score(data, metric, predictions):
    """An error in the last bit must not break a tie, which would move the AUROC by half a pair."""
    rounded = {name: values.round(11) for name, values in predictions.items()}
    return compute_selection_score(data, metric, rounded)


@pytest.fixture(scope="module")
def prepared_pairs(tmp_path_factory):
    """For each scenario, the data set and the prepared data without and with the later nodes."""
    directory, pairs = tmp_path_factory.mktemp("later_nodes"), {}
    for name, (_, _, create, options) in SCENARIOS.items():
        variants = [create(with_later, **options) for with_later in (False, True)]
        pairs[name] = (
            variants[0][1],
            [prepare_event_data(directory, *variant) for variant in variants],
        )
    return pairs


@pytest.mark.parametrize(
    ("scenario", "model"),
    [
        (scenario, model)
        for scenario, (kind, task, *_) in SCENARIOS.items()
        for model, spec in MODELS.items()
        if kind in spec.kinds and task in spec.tasks
    ],
)
def test_predict_ignores_nodes_that_occur_only_in_the_test_part(
    prepared_pairs, scenario, model, monkeypatch
):
    monkeypatch.setattr(loops, "compute_selection_score", compute_rounded_score)
    dataset, pair = prepared_pairs[scenario]
    expected, actual = (predict_validation(data, dataset, MODELS[model]) for data in pair)
    for name, values in expected.items():
        assert len(values) and np.isfinite(values).all()
        np.testing.assert_allclose(actual[name], values, rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if SCENARIOS[name][1] == "link"])
@pytest.mark.parametrize("part", ["train", "validation"])
def test_items_ignore_nodes_that_occur_only_in_the_test_part(prepared_pairs, scenario, part):
    _, (without_later, with_later) = prepared_pairs[scenario]
    expected, actual = list_scored_items(without_later, part), list_scored_items(with_later, part)
    for column in ("source", "target", "negative_target"):
        assert list(actual[column]) == list(EARLIER_NODES[expected[column]])


def test_average_nodes_covers_the_nodes_that_have_occurred_by_each_step(prepared_pairs):
    dataset, (_, data) = prepared_pairs["node_regression, degree features"]
    spec = MODELS["sgp"]
    task = make_task(data, Experiment(dataset=dataset, model=spec, grid={}), get_small_config(spec))
    x = torch.randn(4, NODE_COUNT, 2, generator=torch.Generator().manual_seed(0))
    [piece] = next(task.iter_batches("train")).segment_batches
    means = FilterGraph(piece.graphs, range(4)).average_nodes(x)
    for step, mean in enumerate(means):
        is_labelled = ~np.isnan(data["targets"][step, 0])
        assert is_labelled.sum() == (7 if step < 2 else 8)
        torch.testing.assert_close(mean[0], x[step, is_labelled].mean(dim=0))


def test_node_batch_norm_equals_torchs_on_the_training_nodes():
    x = torch.randn(3, 5, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    nodes = torch.tensor([1, 2, 4])
    norm, reference = NodeBatchNorm(2, nodes), torch.nn.BatchNorm1d(2)
    outputs = norm(x)[:, nodes].flatten(0, 1), reference(x[:, nodes].flatten(0, 1))
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.pow(3).sum(), x) for y in outputs))
    torch.testing.assert_close(norm.state_dict(), reference.state_dict())
