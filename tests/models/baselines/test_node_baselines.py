"""The baselines for node targets, against expected_values loops and scikit-learn."""

import numpy as np
import pytest
from helpers import sequence_data
from sklearn.linear_model import LinearRegression

from dygbench.config.planning import build_plan
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.datasets.loading import load_dataset
from dygbench.evaluation import scoring
from dygbench.training.trials import fit_trials, predict_with_weights

TRAINING_STOP = 42  # of 60 steps, training has the inputs 0-40 and the targets 1-41


def run_baseline(raw, model, directory, model_config=(), **settings):
    experiment, data = sequence_data.build_sequence_experiment(raw, model, directory, **settings)
    predictions = predict_with_weights(experiment, dict(model_config), {}, data)
    return (
        predictions["prediction"],
        list_scored_items(data, "test"),
        scoring.compute_test_scores(data, predictions),
    )


def get_latest(values):
    return values[~np.isnan(values)][-1]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("last_value", lambda values, step, time: get_latest(values[: step + 1])),
        ("node_median", lambda values, step, time: np.nanmedian(values[1:TRAINING_STOP])),
        (
            "seasonal_median",
            lambda values, step, time: np.nanmedian(values[time % 5 or 5 : TRAINING_STOP : 5]),
        ),
    ],
)
def test_node_baseline_equals_its_definition_at_every_horizon(model, expected, tmp_path):
    raw = sequence_data.make_series(steps=60, missing=0.2)
    predicted, items, _ = run_baseline(raw, model, tmp_path, period=5, horizon=3)
    rows = zip(*(items[name] for name in ("node", "channel", "period", "time")), strict=True)
    expected_values = [
        expected(raw.values[:, node, channel], *times) for node, channel, *times in rows
    ]
    np.testing.assert_allclose(predicted, expected_values, rtol=1e-6)


@pytest.mark.parametrize("model", ["last_value", "node_median", "seasonal_median"])
def test_node_baseline_is_finite_for_a_node_without_training_targets(model, tmp_path):
    raw = sequence_data.make_series(steps=60)
    raw.values[:55, 0] = np.nan
    predicted, _, _ = run_baseline(raw, model, tmp_path, period=1000)
    assert np.isfinite(predicted).all()


def test_autoregression_equals_scikit_learn(tmp_path):
    raw = sequence_data.make_series(steps=60, missing=0)
    raw.values[:] = raw.values.cumsum(axis=0)
    predicted, items, _ = run_baseline(raw, "autoregression", tmp_path, {"order": 2}, horizon=2)
    values = raw.values[:, :, 1].astype(float)

    def stack_lags(steps):
        return np.stack([values[steps], values[np.maximum(steps - 1, 0)]], -1).reshape(-1, 2)

    fitted = LinearRegression().fit(
        stack_lags(np.arange(TRAINING_STOP - 2)), values[2:TRAINING_STOP].ravel()
    )
    rows = (items["channel"] == 1) & (items["horizon"] == 2)
    expected = fitted.predict(stack_lags(np.unique(items["period"][rows])))
    np.testing.assert_allclose(predicted[rows], expected, rtol=1e-5)


@pytest.mark.parametrize("presence", [1, 0.6])
def test_logistic_regression_reads_each_nodes_own_features(presence, tmp_path):
    raw = sequence_data.make_labeled_snapshots(classes=3, presence=presence, nodes=60)
    _, _, scores = run_baseline(raw, "logistic_regression", tmp_path, {"penalty": 0.01})
    assert scores["balanced_accuracy"] == 1


def test_majority_class_counts_only_the_training_split(tmp_path):
    raw = sequence_data.make_labeled_snapshots(classes=3, nodes=60)
    raw.labels.values[raw.labels.offsets[16] :: 2] = 2
    predicted, items, scores = run_baseline(raw, "majority_class", tmp_path)
    assert (predicted.argmax(axis=1) == 0).all()
    assert scores["accuracy"] == pytest.approx((items["target"] == 0).mean())


@pytest.mark.parametrize(
    ("name", "split", "errors"),
    [
        (
            "montevideo",
            (538, 94, 111),
            {
                "last_value": (0.5141, 1.7732),
                "node_median": (0.3889, 1.1887),
                "seasonal_median": (0.3334, 1.0133),
            },
        ),
        (
            "twitter_tennis",
            (87, 15, 18),
            {"last_label": (0.1774, 0.2352), "node_median": (0.2045, 0.3204)},
        ),
    ],
)
def test_node_baselines_equal_the_reference_values_on_real_data(
    name, split, errors, real_data, tmp_path
):
    study = {"name": "reference", "protocol": "published", "data_dir": str(real_data)}
    plan = build_plan({**study, "datasets": [name], "models": list(errors)}, tmp_path)
    data = prepare_graph(load_dataset(plan.datasets[0]).graph, plan.datasets[0])
    assert tuple(data.metadata.sizes.values()) == split
    experiments = {each.model.name: each for each in plan.cells}
    for model, expected in errors.items():
        trials = experiments[model].list_assessment_trials(None, None)
        [fitted] = fit_trials(experiments[model], {}, trials, data)
        scores = fitted.record.test
        assert (scores["mae"], scores["mse"]) == pytest.approx(expected, abs=5e-5), model
