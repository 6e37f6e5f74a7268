"""An automatically chosen feature must not determine the target in the training data."""

import numpy as np
import pandas as pd
import pytest
from helpers.data_files import make_user_dataset, read_graph, write_table

from dygbench.datasets.determination import determines_class
from dygbench.datasets.inspection import inspect_file
from dygbench.datasets.loading import prepare_dataset
from dygbench.errors import DataError

STEP_COUNT, NODE_COUNT = 60, 12
SHAPE = (STEP_COUNT, NODE_COUNT)
STEPS, NODES = np.indices(SHAPE)
NOISE, OTHER_NOISE, THIRD_NOISE = np.random.default_rng(0).normal(size=(3, *SHAPE))
CLASSES = np.digitize(NOISE, [-0.5, 0.5])
SMOOTH = np.sin(STEPS / 6 + NODES) + 3 * NODES
CUMULATIVE = np.cumsum(np.exp(NOISE), axis=0) + 1000 * NODES
RING = [("source", "target", "step")] + [
    (node, (node + 1) % NODE_COUNT, step) for step, node in np.ndindex(SHAPE)
]


def shift_steps(values, lead=1):
    return np.roll(values, -lead, axis=0)


def write_columns(path, **columns):
    pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}).to_csv(
        path, index=False
    )
    return path


def read_task(tmp_path, task, target, feature, **options):
    """Read a node table with the feature `status` beside a harmless one."""
    path = write_columns(
        tmp_path / "n.csv", node=NODES, step=STEPS, goal=target, age=THIRD_NOISE, status=feature
    )
    if task == "series":
        edges = write_table(tmp_path, "g.csv", "source,target\n0,1\n")
        return read_graph(path, "series", edges=edges, target="goal", layout="long", **options)
    edges = write_table(tmp_path, "e.csv", RING)
    return read_graph(edges, "snapshots", nodes=path, task=task, target="goal", **options)


def count_features(graph):
    return len(graph.channels) - 1 if hasattr(graph, "channels") else graph.features.values.shape[1]


@pytest.mark.parametrize(
    "feature",
    [
        pytest.param(np.array([404, 200, 301])[CLASSES], id="code"),
        pytest.param(np.array([1, 2, 0])[CLASSES] + 3 * (NODES % 4), id="several_codes"),
        pytest.param(-np.exp(NOISE), id="intervals"),
        pytest.param(shift_steps(CLASSES), id="next_class"),
        pytest.param(np.where(STEPS < 42, CLASSES, 0), id="training_only"),
    ],
)
def test_load_dataset_refuses_a_feature_that_encodes_the_class(tmp_path, feature):
    with pytest.raises(DataError, match=r"n\.csv: column 'status'.*determines the class"):
        read_task(tmp_path, "node_classification", CLASSES, feature)


@pytest.mark.parametrize(
    ("labels", "feature"),
    [
        pytest.param(CLASSES, NOISE + 0.1 * OTHER_NOISE, id="strong"),
        pytest.param(CLASSES, np.where(OTHER_NOISE > 1.9, 0, CLASSES), id="strong_code"),
        pytest.param(CLASSES, STEPS * NODE_COUNT + NODES, id="unique"),
        pytest.param(NODES % 2, NODES**2, id="constant_per_node"),
        pytest.param(NODES % 2, NODES + 0.01 * NOISE, id="nearly_constant_per_node"),
        pytest.param(CLASSES[STEPS, 0], OTHER_NOISE[STEPS, 0], id="constant_per_step"),
        pytest.param(CLASSES, np.where(STEPS >= 42, CLASSES, OTHER_NOISE), id="after_training"),
    ],
)
def test_load_dataset_accepts_a_feature_that_does_not_encode_the_class(tmp_path, labels, feature):
    assert count_features(read_task(tmp_path, "node_classification", labels, feature)) == 2


@pytest.mark.parametrize("task", ["series", "node_regression"])
@pytest.mark.parametrize(
    ("target", "feature"),
    [
        pytest.param(NOISE, shift_steps(NOISE), id="copy"),
        pytest.param(NOISE, np.exp(-shift_steps(NOISE)), id="decreasing"),
        pytest.param(NOISE, shift_steps(NOISE).round(1), id="rounded"),
        pytest.param(NOISE, shift_steps(NOISE) * (NODES + 1) + NODES, id="scaled_per_node"),
        pytest.param(SMOOTH, shift_steps(SMOOTH), id="smooth"),
        pytest.param(CUMULATIVE, 2 * shift_steps(CUMULATIVE), id="cumulative"),
        pytest.param(1.0 * (NOISE > 1.3), 1.0 * shift_steps(NOISE > 1.3), id="sparse"),
        pytest.param(NOISE, np.where(STEPS < 42, shift_steps(NOISE), 0), id="training_only"),
    ],
)
def test_load_dataset_refuses_a_transform_of_the_next_value(tmp_path, task, target, feature):
    with pytest.raises(DataError, match=r"column 'status'.*determines the (value|label)"):
        read_task(tmp_path, task, target, feature)


@pytest.mark.parametrize("task", ["series", "node_regression"])
@pytest.mark.parametrize(
    ("target", "feature"),
    [
        pytest.param(NOISE, shift_steps(NOISE) + 0.15 * OTHER_NOISE, id="strong"),
        pytest.param(SMOOTH, SMOOTH * 1.8 + 32, id="smooth"),
        pytest.param(CUMULATIVE, np.log(CUMULATIVE), id="cumulative"),
        pytest.param(CUMULATIVE, STEPS**2, id="trend"),
        pytest.param(STEPS % 7, STEPS % 7, id="periodic"),
        pytest.param(STEPS // 10 + NODES, STEPS // 10 + NODES, id="staircase"),
        pytest.param(NOISE, np.ones(SHAPE), id="constant"),
        pytest.param(NOISE, np.where(STEPS >= 42, shift_steps(NOISE), 0), id="after_training"),
    ],
)
def test_load_dataset_accepts_a_feature_that_is_not_the_next_value(tmp_path, task, target, feature):
    assert count_features(read_task(tmp_path, task, target, feature)) == 2


def test_load_dataset_checks_every_step_of_the_horizon(tmp_path):
    with pytest.raises(DataError, match=r"'goal' at step t \+ 3"):
        read_task(tmp_path, "series", NOISE, shift_steps(NOISE, 3), horizon=4)


def test_load_dataset_refuses_a_covariate_with_gaps(tmp_path):
    feature = np.where(OTHER_NOISE > 0.5, np.nan, shift_steps(NOISE))
    with pytest.raises(DataError, match="column 'status'"):
        read_task(tmp_path, "series", np.where(THIRD_NOISE > 1, np.nan, NOISE), feature)


def test_prepare_dataset_stops_until_the_column_is_listed_or_ignored(tmp_path):
    labels = np.arange(200) % 5 == 0
    nodes = write_columns(
        tmp_path / "n.csv",
        node=np.arange(200),
        age=NOISE.ravel()[:200],
        status_code=np.where(labels, 403, 200),
        label=labels,
    )
    edges = write_table(
        tmp_path, "e.csv", [RING[0], *((i, i + 1, i // 10) for i in range(0, 200, 2))]
    )
    options = {"nodes": str(nodes), "task": "node_classification"}

    def prepare_with(**columns):
        dataset = make_user_dataset(edges, "snapshots", columns=columns, **options)
        return prepare_dataset(dataset, tmp_path / "prepared")["inputs"].shape[1]

    with pytest.raises(DataError) as error:
        prepare_with()
    assert '`columns: {ignore: ["status_code"]}`' in str(error.value)
    assert '`columns: {node_features: ["age", "status_code"]}`' in str(error.value)
    assert str(error.value) in inspect_file(edges, "snapshots", **options).notes
    assert prepare_with(ignore=["status_code"]) == 1
    assert prepare_with(node_features=["age", "status_code"]) == 2


def test_load_dataset_refuses_an_event_feature_that_encodes_the_next_target(tmp_path):
    def read_events(targets, feature):
        columns = {"source": NODES, "target": targets + 100, "time": STEPS, "weight": NOISE}
        return read_graph(write_columns(tmp_path / "e.csv", **columns, then=feature))

    targets = np.random.default_rng(1).integers(0, 25, SHAPE)
    with pytest.raises(DataError, match=r"'then'.*the source's next event"):
        read_events(targets, shift_steps(targets) * 7 % 25)
    assert read_events(targets, targets * 7 % 25).features.shape[1] == 2
    route = (STEPS + NODES) % 25
    assert read_events(route, route * 7 % 25).features.shape[1] == 2


@pytest.mark.parametrize("transform", [np.log1p, np.sign])
def test_load_dataset_refuses_a_node_feature_that_is_the_next_degree(tmp_path, transform):
    rows = [(u, (u + 1 + k) % 12, t) for t, u in np.ndindex(SHAPE) for k in range(CLASSES[t, u])]
    edges = write_table(tmp_path, "e.csv", [RING[0], *rows])

    def read_links(degree):
        nodes = write_columns(tmp_path / "n.csv", node=NODES, step=STEPS, load=transform(degree))
        return read_graph(edges, "snapshots", nodes=nodes)

    with pytest.raises(DataError, match=r"'load'.*out-degree"):
        read_links(shift_steps(CLASSES))
    assert count_features(read_links(CLASSES)) == 1


def test_determines_class_never_holds_for_independent_features():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        size = rng.integers(2, 200)
        labels = rng.choice(3, size, p=rng.dirichlet([0.3] * 3))
        assert not determines_class(rng.integers(0, rng.integers(1, 2 * size), size), labels)
