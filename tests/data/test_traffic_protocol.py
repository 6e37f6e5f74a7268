"""`protocol: traffic` against explicitly built windows, and against reference values."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.data_files import build_dataset_config
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from dygbench.config.planning import build_plan
from dygbench.data.containers import SeriesData
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError, StudyError
from dygbench.models.baselines.last_value import LastValue

ENTRY = {"name": "roads", "kind": "series", "path": "absent.csv", "period": 6}


def generate_series(num_steps, seed=0):
    """A speed with zeros and gaps, and a covariate."""
    rng = np.random.default_rng(seed)
    values = rng.normal(50, 9, (num_steps, 3, 2)).astype(np.float32)
    values[..., 0] *= rng.choice([1, 0, np.nan], (num_steps, 3), p=[0.8, 0.1, 0.1])
    nodes = np.arange(3, dtype=np.int32)
    return SeriesData(
        node_ids=list("abc"),
        source=nodes,
        target=np.roll(nodes, 1),
        weight=np.ones(3, np.float32),
        times=np.arange(num_steps),
        values=values,
        channels=["speed", "rain"],
    )


def prepare_series(raw, directory, reference=None, **entry):
    dataset = build_dataset_config(directory, ENTRY | entry, protocol="traffic")
    return prepare_graph(raw, dataset, reference=reference)


@pytest.mark.parametrize("num_steps", [34, 64, 101, 250])
def test_prepared_data_equals_explicit_windows(tmp_path, num_steps):
    raw = generate_series(num_steps, seed=num_steps)
    data = prepare_series(raw, tmp_path, clock=[])
    speeds = np.nan_to_num(raw.values[..., 0]).astype(np.float64)
    windows = sliding_window_view(speeds, 24, axis=0).transpose(0, 2, 1)
    boundaries = [round(0.7 * len(windows)), len(windows) - round(0.2 * len(windows))]
    splits = dict(zip(data.metadata.parts, np.split(windows, boundaries), strict=True))
    mean, deviation = splits["train"][:, :12].mean(), splits["train"][:, :12].std()
    for split, expected in splits.items():
        inputs, targets = expected[:, :12], expected[:, 12:]
        actual_inputs = NodeFeatureReader(data, 12).read_window(*data.metadata.parts[split])
        assert_allclose(actual_inputs, (inputs - mean) / deviation, atol=1e-5)
        assert_array_equal(list_scored_items(data, split)["target"], targets[targets != 0])
        last_values = np.broadcast_to(inputs[:, -1:], targets.shape)[targets != 0]
        assert_array_equal(LastValue().predict(data, split)["prediction"], last_values)


def test_last_value_repeats_the_input_in_scaled_units(tmp_path):
    data = prepare_series(generate_series(80), tmp_path, protocol={"error_units": "scaled"})
    items = list_scored_items(data, "test")
    expected = data.node_features.dense[items["period"], 0, items["node"]]
    assert_allclose(LastValue().predict(data, "test")["prediction"], expected, atol=1e-6)


def test_extended_data_keeps_the_boundaries_and_the_scaler(tmp_path):
    raw = generate_series(120)
    reference = prepare_series(replace(raw, values=raw.values[:90], times=raw.times[:90]), tmp_path)
    extended = prepare_series(raw, tmp_path, reference)
    test_start, test_stop = reference.metadata.parts["test"]
    assert extended.metadata.parts == reference.metadata.parts | {
        "test": (test_start, test_stop + 30)
    }
    assert_array_equal(extended["inputs"][:90], reference["inputs"])


@pytest.mark.parametrize("num_steps", [5, 24, 25])
def test_a_short_series_is_rejected(tmp_path, num_steps):
    with pytest.raises(DataError, match="complete windows"):
        prepare_series(generate_series(num_steps), tmp_path)


def test_only_window_models_are_shuffled_unless_the_study_disables_it(tmp_path):
    models = ["stgcn", "dcrnn", {"name": "astgcn", "training": {"shuffle": False}}]
    entry = ENTRY | {"graph": "correlation"}
    plan = build_plan({"protocol": "traffic", "datasets": [entry], "models": models}, tmp_path)
    shuffled = [cell.model.name for cell in plan.cells if cell.dataset.training_options.shuffle]
    assert (shuffled, plan.notes) == (["stgcn"], [])


@pytest.mark.parametrize("name", ["uci_sample", "as_733"])
def test_other_kinds_are_rejected(tmp_path, name):
    with pytest.raises(StudyError, match="is for series"):
        build_dataset_config(tmp_path, {"name": name}, protocol="traffic")


@pytest.mark.parametrize(
    ("name", "sizes", "moments", "errors"),
    [
        ("metr_la", [23974, 3425, 6850], [54.4059, 19.4937], [4.0169, 5.0938, 6.7952]),
        ("pems_bay", [36465, 5209, 10419], [62.7357, 9.4382], [1.5976, 2.1789, 3.0483]),
        ("pems08", [10700, 3566, 3567], [229.8431, 145.6255], [19.5701, 24.2503, 34.6784]),
    ],
)
def test_last_value_matches_the_reference_errors(real_data, name, sizes, moments, errors):
    dataset = build_dataset_config(real_data, {"name": name}, protocol="traffic", data_dir=".")
    data = prepare_graph(load_dataset(dataset).graph, dataset)
    assert list(data.metadata.sizes.values()) == sizes
    assert_allclose([data["input_mean"][0, 0], data["input_deviation"][0, 0]], moments, atol=5e-5)
    items, predictions = list_scored_items(data, "test"), LastValue().predict(data, "test")
    actual = [
        np.abs(predictions["prediction"][rows] - items["target"][rows]).mean(dtype=np.float64)
        for rows in (items["horizon"] == step for step in (3, 6, 12))
    ]
    assert_allclose(actual, errors, atol=5e-5)
