import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.scoring import compute_pooled_scores


def generate_logits(rng, size, shift, levels):
    scores = rng.normal(shift, 1, size).astype(np.float32)
    return np.round(scores * levels) / levels if levels else scores


@pytest.mark.parametrize("levels", [0, 1, 5], ids=["distinct", "mostly tied", "some ties"])
@pytest.mark.parametrize("seed", range(4))
def test_link_metrics_equal_scikit_learn(seed, levels):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(20, 300))
    shifts = {"positive": 0.7, "negative": -0.5, "historical": 0.2}
    predictions = {
        name: generate_logits(rng, size, shift, levels) for name, shift in shifts.items()
    }
    predictions["rank"] = rng.integers(2, 200, size) / 2
    unseen = rng.random(size) < 0.4
    expected = {
        "mrr": np.mean(1 / predictions["rank"]),
        "mrr_unseen": np.mean(1 / predictions["rank"][unseen]),
    }
    all_rows = np.ones(size, bool)
    for suffix, negative, rows in [
        ("_historical", "historical", all_rows),
        ("_unseen", "negative", unseen),
        ("", "negative", all_rows),
    ]:
        scores = np.concatenate([predictions["positive"][rows], predictions[negative][rows]])
        labels = np.repeat([1, 0], rows.sum())
        expected[f"auroc{suffix}"] = sklearn_metrics.roc_auc_score(labels, scores)
        expected[f"ap{suffix}"] = sklearn_metrics.average_precision_score(labels, scores)
    expected["f1"] = sklearn_metrics.f1_score(labels, scores > 0)
    expected["accuracy"] = sklearn_metrics.accuracy_score(labels, scores > 0)
    expected["balanced_accuracy"] = sklearn_metrics.balanced_accuracy_score(labels, scores > 0)
    assert compute_pooled_scores("link", {"unseen": unseen}, predictions) == pytest.approx(expected)


@pytest.mark.parametrize("num_classes", [2, 3, 6])
def test_class_metrics_equal_scikit_learn(num_classes):
    rng = np.random.default_rng(num_classes)
    target = rng.choice(num_classes, 400, p=rng.dirichlet(np.full(num_classes, 5.0)))
    probabilities = rng.dirichlet(np.ones(num_classes), 400) + 0.3 * np.eye(num_classes)[target]
    probabilities /= probabilities.sum(1, keepdims=True)
    predicted, is_binary = probabilities.argmax(1), num_classes == 2
    ranked = (
        (target, probabilities[:, 1]) if is_binary else (np.eye(num_classes)[target], probabilities)
    )
    scores = compute_pooled_scores(
        "node_classification", {"target": target}, {"prediction": probabilities}
    )
    assert scores == pytest.approx(
        {
            "accuracy": sklearn_metrics.accuracy_score(target, predicted),
            "balanced_accuracy": sklearn_metrics.balanced_accuracy_score(target, predicted),
            "f1": sklearn_metrics.f1_score(
                target, predicted, average="binary" if is_binary else "macro"
            ),
            "auroc": sklearn_metrics.roc_auc_score(*ranked),
            "ap": sklearn_metrics.average_precision_score(*ranked),
        }
    )


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_class_metrics_ignore_absent_classes_like_scikit_learn():
    target, predicted = np.array([0, 0, 1, 1, 1]), np.array([0, 2, 1, 1, 0])
    probabilities = np.eye(4)[predicted]
    scores = compute_pooled_scores(
        "node_classification", {"target": target}, {"prediction": probabilities}
    )
    assert scores["f1"] == pytest.approx(
        sklearn_metrics.f1_score(target, predicted, average="macro")
    )
    assert scores["balanced_accuracy"] == pytest.approx(
        sklearn_metrics.balanced_accuracy_score(target, predicted)
    )


def test_error_metrics_equal_scikit_learn_overall_and_per_horizon():
    rng = np.random.default_rng(0)
    target = rng.integers(-2, 6, 500).astype(np.float32)
    horizon = rng.integers(1, 4, 500)
    predicted = target + rng.normal(0, horizon).astype(np.float32)
    expected = {"mse": sklearn_metrics.mean_squared_error(target, predicted)}
    for suffix, rows in [("", horizon > 0), *((f"_h{h}", horizon == h) for h in (1, 2, 3))]:
        expected[f"mae{suffix}"] = sklearn_metrics.mean_absolute_error(
            target[rows], predicted[rows]
        )
        expected[f"rmse{suffix}"] = sklearn_metrics.root_mean_squared_error(
            target[rows], predicted[rows]
        )
        rows = rows & (target != 0)
        expected[f"mape{suffix}"] = sklearn_metrics.mean_absolute_percentage_error(
            target[rows], predicted[rows]
        )
    items = {"target": target, "horizon": horizon}
    scores = compute_pooled_scores("node_regression", items, {"prediction": predicted})
    assert scores == pytest.approx(expected, rel=1e-5)


def test_compute_pooled_scores_has_only_overall_errors_for_horizon_one():
    items = {"target": np.array([1.0, 2.0]), "horizon": np.array([1, 1])}
    scores = compute_pooled_scores("node_regression", items, {"prediction": np.array([4.0, -1.0])})
    assert scores == {"mae": 3, "mse": 9, "rmse": 3}


def test_compute_pooled_scores_omits_a_variant_without_items():
    predictions = dict.fromkeys(["positive", "negative", "historical", "rank"], np.ones(3))
    scores = compute_pooled_scores("link", {"unseen": np.zeros(3, bool)}, predictions)
    assert scores["auroc"] == 0.5
    assert not [name for name in scores if name.endswith("_unseen")]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_compute_pooled_scores_is_empty_for_non_finite_predictions(value):
    predictions = {"positive": np.array([1.0, value]), "negative": np.zeros(2)}
    assert compute_pooled_scores("link", {}, predictions) == {}


def test_is_higher_better_is_false_only_for_errors():
    assert not any(map(is_higher_better, ["mae", "mse", "rmse_h12", "mape_h3"]))
    assert all(map(is_higher_better, ["balanced_accuracy", "ap", "mrr_unseen", "auroc_historical"]))
