"""Event classification: its loss, its baselines, its causality and its checks."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import event_data, static_cases
from helpers.labeled_events import OPTIONS, make_payments, plan_payments, prepare_payments
from sklearn import linear_model, metrics
from torch import nn

import dygbench
from dygbench.checks import run_checks
from dygbench.config.declaration import list_built_in_models
from dygbench.config.models import resolve_model_class
from dygbench.config.planning import build_plan
from dygbench.errors import DataError, LeakError, ModelError, StudyError
from dygbench.evaluation.measures import build_measure
from dygbench.evaluation.reweighting import make_reweighted_metric
from dygbench.models.baselines import gradient_boosting
from dygbench.training.baselines import predict_baseline
from dygbench.training.fitting import make_task
from dygbench.training.runtime import emulate_gpu

MODELS = {
    name: spec
    for name, spec in list_built_in_models().items()
    if "events" in spec.kinds and "event_classification" in spec.tasks
}
TRAINED = [name for name, spec in MODELS.items() if not spec.rule]
BASELINES = ["gradient_boosting", "last_label", "logistic_regression", "majority_class"]
NUM_TEST_EVENTS = 45


class NeighborNet(nn.Module):
    kinds = ("events",)
    tasks = ("event_classification",)
    grid = {"lr": [0.03], "weight_decay": [0.0]}

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 8)

    def embed_nodes(self, state, past, nodes, times):
        neighbor_degrees = past.degrees(past.neighbors(nodes, 1).nodes[:, 0])
        degrees = torch.stack([past.degrees(nodes), neighbor_degrees], dim=1)
        return self.linear(degrees.to(past.node_features).log1p())


class LeakingNet(NeighborNet):
    """Only its embeddings leak, and not its link scores."""

    tasks = ("link", "event_classification")

    def forward(self, state, past, queries):
        embeddings = super().embed_nodes(state, past, queries.candidates.flatten(), None)
        return embeddings.sum(1).view(queries.candidates.shape)

    def embed_nodes(self, state, past, nodes, times):
        embeddings = super().embed_nodes(state, past, nodes, times)
        return embeddings - embeddings.mean(dim=0)


class LinkOnlyNet(nn.Module):
    kinds = ("events",)

    def forward(self, state, past, queries):
        return past.degrees(queries.candidates).float()


def fit_payments(model, table, **options):
    if model in TRAINED:
        options = {"max_epochs": 1, **event_data.get_small_config(MODELS[model]), **options}
    return dygbench.fit(model, table, "events", **OPTIONS | options)


def test_models_with_embeddings_and_the_baselines_are_planned(tmp_path):
    for name in event_data.TRAINED:
        assert (name in TRAINED) == event_data.MODELS[name].signature.embeds_nodes
    plan = plan_payments(tmp_path, ["tgn", "caw"])
    assert [each.model.name for each in plan.cells] == ["tgn", *BASELINES]
    for model in ("caw", LinkOnlyNet):
        with pytest.raises(StudyError, match="defines no `embed_nodes`"):
            fit_payments(model, make_payments())


def test_class_weights_setting_reaches_no_link_data_set(tmp_path):
    entry = {"kind": "events", "path": "payments.csv"}
    datasets = [{"name": "links", **entry}, {"name": "labels", **entry, **OPTIONS}]
    study = {"datasets": datasets, "models": [], "protocol": {"class_weights": False}}
    plan = build_plan(study, tmp_path)
    assert [each.protocol.class_weights for each in plan.datasets] == [True, False]
    assert not plan.notes


@pytest.mark.parametrize("class_weights", [True, False])
def test_loss_is_cross_entropy_on_embeddings_and_own_features(tmp_path, class_weights):
    table, protocol = make_payments(), {"batch_size": 20, "class_weights": class_weights}
    data = prepare_payments(table, tmp_path, protocol=protocol)
    experiment = plan_payments(tmp_path, ["tgat"], protocol=protocol).cells[0]
    task = make_task(data, experiment, event_data.get_small_config(experiment.model))
    model, batch = task.build_model().eval(), list(task.iter_batches("train"))[3]
    rows, training = table[60:80].dropna(), table[:210]
    times = torch.tensor(rows.time.to_numpy())
    inputs = [
        model.embed_nodes(None, batch.past, torch.tensor([*map(data.node_ids.index, ids)]), times)[
            0
        ]
        for ids in (rows.source, rows.target)
    ]
    amount = (rows.amount - training.amount.mean()) / training.amount.std(ddof=0)
    inputs.append(torch.tensor(amount.to_numpy(np.float32))[:, None])
    logits = model.task_head(torch.cat(inputs, dim=1).T[None, None])[0, 0].T
    frequencies = training.status.value_counts(normalize=True)[["legit", "fraud"]]
    weight = torch.tensor(0.5 / frequencies.to_numpy(np.float32)) if class_weights else None
    labels = torch.tensor((rows.status == "fraud").to_numpy(np.int64))
    expected = nn.functional.cross_entropy(logits, labels, weight, reduction="none").mean()
    torch.testing.assert_close(task.compute_loss(model, batch, None)[0], expected[None])


@pytest.mark.parametrize(("model", "base"), [*product(MODELS, ["standard"]), ("tgn", "dyglib")])
def test_later_events_and_labels_change_no_earlier_prediction(model, base):
    table, start = make_payments(), 282  # inside the second test batch, which begins at 275
    changed = pd.concat([table[:start], make_payments(seed=1)[start:]])
    changed.loc[275:, "status"] = changed.status.map({"fraud": "legit", "legit": "fraud"})
    protocol = {"base": base, "batch_size": 20}
    expected, actual = (
        fit_payments(model, each, protocol=protocol).test_predictions() for each in (table, changed)
    )
    count = table.status[255:start].count()
    np.testing.assert_allclose(actual.p_fraud[:count], expected.p_fraud[:count], atol=1e-6)
    assert (actual.actual[:count] != expected.actual[:count]).any()


def test_scores_equal_those_of_scikit_learn():
    table = make_payments()
    trained = fit_payments("jodie", table, max_epochs=6, lr=0.02)
    predictions, rows = trained.test_predictions(), table[-NUM_TEST_EVENTS:].dropna()
    columns = ["time", "source", "target"]
    assert (
        predictions[[*columns, "actual"]].values.tolist()
        == rows[[*columns, "status"]].values.tolist()
    )
    is_fraud, decisions = predictions.actual == "fraud", predictions.prediction == "fraud"
    assert trained.test_scores == pytest.approx(
        {
            "auroc": metrics.roc_auc_score(is_fraud, predictions.p_fraud),
            "ap": metrics.average_precision_score(is_fraud, predictions.p_fraud),
            "balanced_accuracy": metrics.balanced_accuracy_score(is_fraud, decisions),
            "f1": metrics.f1_score(is_fraud, decisions),
            "accuracy": metrics.accuracy_score(is_fraud, decisions),
        }
    )
    assert trained.test_scores["auroc"] > 0.8


@pytest.mark.parametrize("task", ["event_classification", "node_classification"])
def test_majority_class_is_not_perfect_in_time_bins_without_the_rare_class(task):
    items, predictions = {"target": np.array([0, 0, 0, 1])}, {"prediction": np.eye(2)[[0] * 4]}
    measure = build_measure(task, "balanced_accuracy", items, predictions)
    compute_scores = make_reweighted_metric(measure, np.array([0, 0, 1, 1]), 2)
    np.testing.assert_equal(compute_scores(np.eye(2)), [np.nan, 0.5])


@pytest.mark.parametrize("model", ["jodie", *BASELINES])
def test_trained_model_predicts_new_unlabeled_events(model):
    table = make_payments(340)
    table.loc[::5, "status"] = "review"
    table.loc[300:, "status"], table.loc[320:, "source"] = None, "a new user"
    trained = fit_payments(model, table[:300])
    predictions = trained.predict(table)
    assert predictions.time.tolist() == table.time[255:].tolist()
    assert predictions.actual.isna().tolist() == table.status[255:].isna().tolist()
    np.testing.assert_allclose(predictions[["p_fraud", "p_legit", "p_review"]].sum(axis=1), 1, 1e-5)
    pd.testing.assert_frame_equal(
        predictions.dropna().reset_index(drop=True), trained.test_predictions(), atol=1e-6
    )


def test_trained_model_refuses_other_labels():
    table = make_payments()
    trained = fit_payments("majority_class", table)
    with pytest.raises(DataError, match="the class 'review', which the model does not predict"):
        trained.predict(table.fillna({"status": "review"}))
    with pytest.raises(DataError, match="other values than the training data"):
        trained.predict(table.fillna({"status": "legit"}))


def test_last_label_is_that_of_the_source_in_an_earlier_batch():
    table = make_payments()
    table.loc[::9, "source"] = [f"new{index}" for index in table.index[::9]]
    expected = []
    for index, row in table[255:].dropna().iterrows():
        past = table[: index - (index - 255) % 20].dropna()
        labels = past.status[past.source == row.source].tail(1)
        expected.append(
            ((labels if len(labels) else table.status[:210].dropna()) == "fraud").mean()
        )
    predictions = fit_payments("last_label", table).test_predictions()
    np.testing.assert_allclose(predictions.p_fraud, expected, 1e-6)


def test_logistic_regression_reads_the_features_of_the_event():
    table = make_payments()
    table["amount"] = (table.amount - table.amount[:210].mean()) / table.amount[:210].std(ddof=0)
    training, test = table[:210].dropna(), table[255:].dropna()
    reference = linear_model.LogisticRegression(class_weight="balanced")
    reference.fit(training[["amount"]], training.status)
    predictions = fit_payments("logistic_regression", table, penalty=1).test_predictions()
    expected = reference.predict_proba(test[["amount"]])[:, 0]
    np.testing.assert_allclose(predictions.p_fraud, expected, atol=1e-3)


def test_gradient_boosting_reads_the_history():
    table = make_payments(1500)
    batches = np.r_[np.arange(1050) // 20, 100 + np.arange(225) // 20, 200 + np.arange(225) // 20]
    last_times = table.groupby(["source", batches]).time.max().groupby("source").shift()
    gaps = table.time - last_times[list(zip(table.source, batches, strict=True))].to_numpy()
    table["status"] = gaps > 120
    assert fit_payments("gradient_boosting", table).test_scores["auroc"] > 0.97


def test_gradient_boosting_keeps_the_class_prior_when_it_thins_a_class(tmp_path, monkeypatch):
    monkeypatch.setattr(gradient_boosting, "MAX_ROWS", 400)
    table, protocol = make_payments(3000), {"class_weights": False}
    table["status"] = np.random.default_rng(0).random(len(table)) < 0.05
    data = prepare_payments(table, tmp_path, protocol=protocol)
    experiment = plan_payments(tmp_path, protocol=protocol).cells[0]
    predictions = predict_baseline(experiment, {"trees": 5}, data, "test")["prediction"]
    assert predictions[:, 1].mean() == pytest.approx(table.status[:2100].mean(), abs=0.01)


def test_model_with_only_embeddings_passes_the_checks():
    results = list(run_checks(resolve_model_class(NeighborNet), "events"))
    assert [result for result in results if result.status not in ("ok", "skipped")] == []


def test_leaking_embeddings_fail_the_checks_and_are_not_trained():
    results = {each.name: each for each in run_checks(resolve_model_class(LeakingNet), "events")}
    assert "An earlier prediction changed" in results["check_causality"].message
    with pytest.raises(LeakError):
        fit_payments(LeakingNet, make_payments())


def test_embeddings_of_another_shape_are_refused():
    class TransposedNet(NeighborNet):
        def embed_nodes(self, state, past, nodes, times):
            return super().embed_nodes(state, past, nodes, times).T

    with pytest.raises(ModelError, match="`embed_nodes` must return one row per node"):
        fit_payments(TransposedNet, make_payments(), check_leaks=False)


@pytest.mark.parametrize(("model", "base"), [*product(TRAINED, ["standard"]), ("tgat", "dyglib")])
def test_gpu_engine_matches_the_cpu(model, base, tmp_path, monkeypatch, caplog):
    static_cases.disable_randomness(monkeypatch)
    table = make_payments(140)
    table.loc[20:45, "status"] = None
    options = {"protocol": {"base": base, "batch_size": 20}, "training": {"max_epochs": 2}}
    experiment = plan_payments(tmp_path, [model], **options).cells[0]
    case = (
        prepare_payments(table, tmp_path, **options),
        experiment,
        event_data.get_small_config(MODELS[model]),
    )
    expected = static_cases.train_cohort(case)
    caplog.clear()
    with emulate_gpu():
        actual = static_cases.train_cohort(case)
    assert not [message for message in caplog.messages if "neither stacked" in message]
    static_cases.assert_same_results(actual, expected)
