"""`lags`, `horizon` and `clock`, on a series whose values encode their step and node."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.model_cases import ROOT, build_case_dataset, resolve_example

from dygbench.config.declaration import list_built_in_models
from dygbench.config.plan import Experiment, Trial
from dygbench.config.planning import load_plan
from dygbench.data.containers import SeriesData
from dygbench.data.node_features import NodeFeatureReader
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.data.split import SPLITS
from dygbench.errors import DataError
from dygbench.evaluation import scoring
from dygbench.training.baselines import predict_baseline
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task

STEPS, NODES, HORIZON, HOUR = 101, 3, 4, 3600 * 10**9
LINE = 1.0 + np.arange(STEPS)[:, None] + 1000 * np.arange(NODES)
GAPS = np.random.default_rng(0).random(LINE.shape) < 0.15
MODELS = list_built_in_models()


def make_series(values, **more):
    nodes = np.arange(NODES, dtype=np.int32)
    raw = SeriesData(
        node_ids=list("abc"),
        source=nodes,
        target=np.roll(nodes, 1),
        weight=np.ones(NODES, np.float32),
        times=np.arange(STEPS),
        values=values[..., None].astype(np.float32),
        channels=["speed"],
    )
    return replace(raw, **more)


def prepare_forecast(directory, values, **settings):
    dataset = build_case_dataset(
        "series", **{"lags": 3, "horizon": HORIZON, "period": 10} | settings
    )
    return dataset, prepare_graph(make_series(values), dataset, directory)


def test_list_scored_items_gives_all_observed_future_values_within_the_split(tmp_path):
    _, data = prepare_forecast(tmp_path, np.where(GAPS, np.nan, LINE))
    for split, (first, last) in zip(SPLITS, [(1, 70), (71, 85), (86, 100)], strict=True):
        items = list_scored_items(data, split)
        columns = (items[name].tolist() for name in ("period", "horizon", "node", "time", "target"))
        assert list(zip(*columns, strict=True)) == [
            (step, ahead, node, step + ahead, LINE[step + ahead, node])
            for step in range(first - 1, last)
            for ahead in range(1, HORIZON + 1)
            for node in range(NODES)
            if step + ahead <= last and not GAPS[step + ahead, node]
        ]


@pytest.mark.parametrize(
    "model", [resolve_example("series"), MODELS["tgcn"]], ids=["window", "recurrent"]
)
def test_sequence_task_training_reads_nothing_after_its_split(tmp_path, model):
    def train_weights(first_changed):
        values = np.where(np.arange(STEPS)[:, None] >= first_changed, -5 * LINE, LINE)
        dataset, data = prepare_forecast(tmp_path / str(first_changed), values)
        task = make_task(data, Experiment(dataset=dataset, model=model, grid={}), {"dim": 8})
        member = TrialState(task, Trial(seed=0, lr=0.01, weight_decay=0.0))
        TrialCohort(task, [member]).run_epoch()
        return member.weights

    assert torch.equal(train_weights(STEPS), train_weights(71))
    assert not torch.equal(train_weights(STEPS), train_weights(70))


def test_node_regression_aligns_each_output_with_its_horizon(tmp_path):
    wave = 50 + 10 * np.sin(np.arange(STEPS)[:, None] * math.tau / 7 + np.arange(NODES))
    dataset, data = prepare_forecast(tmp_path, wave)
    task = make_task(
        data, Experiment(dataset=dataset, model=resolve_example("series"), grid={}), {"dim": 16}
    )
    cohort = TrialCohort(task, [TrialState(task, Trial(seed=0, lr=0.01, weight_decay=0.0))])
    for _ in range(12):
        cohort.run_epoch()
    [predictions] = predict_split(task, build_stacks(task, cohort.members), "test", replay=True)
    scores = scoring.compute_test_scores(data, predictions)
    assert max(scores[f"mae_h{ahead}"] for ahead in range(1, HORIZON + 1)) < 1.5  # a step off: 5.5


def test_compute_test_scores_masks_errors_per_horizon_and_overall(tmp_path):
    values = np.where(GAPS, np.nan, LINE)
    values[90, 0] = 0  # an observation, but it has no percentage error
    dataset, data = prepare_forecast(tmp_path, values)
    experiment = Experiment(dataset=dataset, model=MODELS["last_value"], grid={})
    scores = scoring.compute_test_scores(data, predict_baseline(experiment, {}, data, "test"))
    for suffix, steps in {"": range(1, 5), **{f"_h{h}": [h] for h in range(1, 5)}}.items():
        pairs = [
            (
                node_values[: step + 1][~np.isnan(node_values[: step + 1])][-1],
                node_values[step + ahead],
            )
            for ahead in steps
            for step in range(85, STEPS - ahead)
            for node_values in values.T
            if not np.isnan(node_values[step + ahead])
        ]
        relative_errors = [abs(prediction / target - 1) for prediction, target in pairs if target]
        errors = np.array([prediction - target for prediction, target in pairs])
        assert scores[f"mae{suffix}"] == pytest.approx(np.abs(errors).mean())
        assert scores[f"rmse{suffix}"] == pytest.approx(np.sqrt((errors**2).mean()))
        assert scores[f"mape{suffix}"] == pytest.approx(np.mean(relative_errors))


@pytest.mark.parametrize(
    ("name", "hyperparameters", "values"),
    [
        ("seasonal_median", {}, (LINE % 10) ** 2),
        ("autoregression", {"order": 1}, LINE),
        ("node_median", {}, LINE // 1000),
    ],
)
def test_baseline_is_exact_at_every_horizon_on_its_own_pattern(
    tmp_path, name, hyperparameters, values
):
    dataset, data = prepare_forecast(tmp_path, values)
    experiment = Experiment(dataset=dataset, model=MODELS[name], grid={})
    predicted = predict_baseline(experiment, hyperparameters, data, "test")["prediction"]
    np.testing.assert_allclose(predicted, list_scored_items(data, "test")["target"], atol=1e-2)


def test_read_window_stacks_lags_oldest_first(tmp_path):
    _, data = prepare_forecast(tmp_path, LINE)
    steps = data["inputs"][:, 0]
    np.testing.assert_array_equal(
        NodeFeatureReader(data, 3).read_window(1, 4), steps[[[0, 0, 1], [0, 1, 2], [1, 2, 3]]]
    )


def test_read_window_takes_the_clock_from_dates_or_the_period(tmp_path):
    dataset = build_case_dataset("series", clock=("time_of_day", "day_of_week"), period=24)
    dated = make_series(LINE, times=(np.arange(STEPS) + 30) * HOUR, dated=True)
    for raw, hours in ((dated, np.arange(STEPS) + 30), (make_series(LINE), np.arange(STEPS))):
        clock = NodeFeatureReader(
            prepare_graph(raw, dataset, tmp_path / str(raw.dated))
        ).read_window(0, STEPS)[:, 1:, 2]
        np.testing.assert_array_equal(clock[:, :7], np.eye(7)[hours // 24])
        angles = hours * math.tau / 24
        np.testing.assert_allclose(clock[:, 7:].T, [np.sin(angles), np.cos(angles)], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"horizon": 16}, "only 15 steps"), ({"clock": ("time_of_day",), "period": None}, "`period`")],
)
def test_prepare_graph_rejects_impossible_forecast_settings(tmp_path, settings, message):
    with pytest.raises(DataError, match=message):
        prepare_forecast(tmp_path, LINE, **settings)


def test_traffic_study_has_twelve_lags_and_horizons():
    plan = load_plan(ROOT / "studies/traffic.yaml")
    assert {(dataset.lags, dataset.horizon) for dataset in plan.datasets} == {(12, 12)}
    assert {"stgcn", "astgcn", "sgp", "last_value"} <= {
        experiment.model.name for experiment in plan.cells
    }
