import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.generated_studies import NUM_NODES, generate_graph, make_dataset_entry

from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.errors import UserError
from dygbench.evaluation.intervals import (
    IntervalCalibrator,
    average_forecasts,
    compute_conformal_quantile,
)
from dygbench.training.fitting import fit_trials, predict_with_weights

HORIZON = 3


def prepare_autoregressive_series(seed, model="last_value", node_scales=1.0, num_steps=600):
    """A stationary AR(1) process per node with 5% gaps, and the experiment of `model` on it."""
    entry = make_dataset_entry("sensors", "series", horizon=HORIZON)
    content = {"datasets": [entry], "models": [model], "training": {"max_epochs": 2}}
    experiment = build_plan(content, Path()).cells[0]
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(num_steps, NUM_NODES))
    for step in range(1, num_steps):
        values[step] += 0.8 * values[step - 1]
    values[rng.random(values.shape) < 0.05] = np.nan
    graph = generate_graph(experiment.dataset, num_steps, rng)
    graph = replace(graph, values=(values * node_scales)[..., None].astype(np.float32))
    return experiment, prepare_graph(graph, experiment.dataset)


def fit_runs(experiment, data):
    trials = experiment.list_assessment_trials(0.01, 0.0)[:2]
    return fit_trials(experiment, experiment.list_model_configs()[0], trials, data)


def find_covered_items(data, runs, level=0.9):
    forecast = average_forecasts(run.validation for run in runs)
    calibration = IntervalCalibrator(data).calibrate_intervals(forecast, level)
    items = list_scored_items(data, "test")
    errors = np.abs(average_forecasts(run.predictions for run in runs) - items["target"])
    return items, errors <= calibration.compute_half_widths(items)


@pytest.mark.parametrize(
    ("model", "seed"), [("last_value", 0), ("last_value", 1), ("node_median", 2), ("tgcn", 3)]
)
def test_intervals_cover_85_to_95_percent_of_stationary_data_at_each_step(model, seed):
    experiment, data = prepare_autoregressive_series(seed, model)
    runs = fit_runs(experiment, data)
    items, is_covered = find_covered_items(data, runs)
    for step in range(1, HORIZON + 1):
        assert 0.85 <= is_covered[items["horizon"] == step].mean() <= 0.95
    recomputed = predict_with_weights(
        experiment, runs[0].record.architecture, runs[0].weights, data, "validation"
    )
    np.testing.assert_array_equal(recomputed["prediction"], runs[0].validation["prediction"])


def test_intervals_cover_small_and_large_nodes_at_the_requested_level():
    scales = np.resize([1, 30], NUM_NODES)
    experiment, data = prepare_autoregressive_series(0, node_scales=scales)
    items, is_covered = find_covered_items(data, fit_runs(experiment, data), level=0.7)
    for parity in (0, 1):
        assert is_covered[items["node"] % 2 == parity].mean() == pytest.approx(0.7, abs=0.05)


def test_half_widths_are_positive_for_constant_and_unknown_nodes():
    experiment, data = prepare_autoregressive_series(0, node_scales=np.arange(NUM_NODES))
    [run] = fit_runs(experiment, data)
    calibration = IntervalCalibrator(data).calibrate_intervals(run.validation["prediction"])
    items = {"horizon": np.array([1, 1]), "channel": np.array([0, 0]), "node": np.array([0, 99])}
    constant, unknown = calibration.compute_half_widths(items)
    assert 0 < constant == unknown < math.inf


@pytest.mark.parametrize(
    ("num_errors", "expected"), [(0, math.inf), (8, math.inf), (9, 9), (19, 18), (100, 91)]
)
def test_conformal_quantile_has_the_finite_sample_correction(num_errors, expected):
    assert compute_conformal_quantile(np.arange(num_errors, 0, -1), 0.9) == expected


@pytest.mark.parametrize("level", [0, 1, 90, math.nan])
def test_calibrate_refuses_an_invalid_level(level):
    _, data = prepare_autoregressive_series(0, num_steps=50)
    with pytest.raises(UserError, match="between 0 and 1"):
        IntervalCalibrator(data).calibrate_intervals(np.zeros(1), level)
