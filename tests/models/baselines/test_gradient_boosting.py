"""The boosted trees: their features against loops, causality, seeds, limits and degenerate data."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import sequence_data
from helpers.event_data import make_random_events, make_random_snapshots, prepare_event_data

from dygbench.config.planning import build_plan
from dygbench.data.links import LinkDataset
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.datasets.loading import load_dataset
from dygbench.errors import StudyError
from dygbench.evaluation.scoring import compute_test_scores
from dygbench.models.baselines import gradient_boosting
from dygbench.models.baselines.gradient_boosting import GradientBoosting
from dygbench.models.baselines.link_features import NODE_RANKS, PAIR_RANKS, compute_link_features
from dygbench.models.baselines.link_history import LinkHistory
from dygbench.models.baselines.node_features import NodeItems, SnapshotFeatures
from dygbench.models.baselines.trees import BoostedTrees, Table
from dygbench.training.fitting import fit_trials, predict_with_weights


def prepare_sequence(raw, **settings):
    return prepare_graph(raw, sequence_data.build_sequence_dataset(raw, **settings))


def predict_test_split(data, trees=10, seed=0):
    model = GradientBoosting(trees)
    model.fit(data, seed)
    return model.predict(data, "test")


@pytest.mark.parametrize("directed", [True, False])
def test_link_features_equal_loops_over_the_earlier_batches(tmp_path, directed):
    raw = replace(make_random_events(nodes=8, directed=directed), times=np.arange(240))
    dataset = LinkDataset(prepare_event_data(tmp_path, raw))
    edges = list(zip(dataset.source.tolist(), dataset.target.tolist(), strict=True))

    def compute_expected(link, u, v):
        stop = max(offset for offset in dataset.offsets if offset <= link)

        def list_ages(is_match):
            return [stop - index for index in reversed(range(stop)) if is_match(edges[index])]

        def select_ranks(ages, ranks):
            return [ages[rank - 1] if rank <= len(ages) else np.nan for rank in ranks]

        roles = [slice(0, 1), slice(1, 2)] if directed else [slice(0, 2)]
        node_ages = [list_ages(lambda e, n=n, r=r: n in e[r]) for n in (u, v) for r in roles]
        row = [x for ages in node_ages for x in (len(ages), *select_ranks(ages, NODE_RANKS))]
        pair_sets = [{(u, v)}, {(v, u)}] if directed else [{(u, v), (v, u)}]
        for pairs, source_ages in zip(pair_sets, node_ages, strict=False):
            ages = list_ages(pairs.__contains__)
            row += [len(ages), len(ages) / max(len(source_ages), 1)]
            row += select_ranks(ages, PAIR_RANKS)
        return row

    links = np.arange(0, len(edges), 7)
    sources, candidates = dataset.source[links], np.tile(np.arange(8), (len(links), 1))
    expected = [
        compute_expected(link, u, v)
        for link, u in zip(links, sources, strict=True)
        for v in range(8)
    ]
    actual = compute_link_features(LinkHistory(dataset), sources, candidates, links)
    np.testing.assert_allclose(actual, expected)


def test_snapshot_features_equal_dense_formulas():
    raw = sequence_data.make_labeled_snapshots()
    data, nodes = prepare_sequence(raw), np.arange(14)
    x, targets = data.node_features.dense.transpose(0, 2, 1), data.node_targets.values[:, 0]
    for step in (10, 21):  # in the training and the test split
        adjacency, span = np.zeros((14, 14)), slice(*raw.offsets[step : step + 2])
        adjacency[raw.target[span], raw.source[span]] = raw.weight[span]
        np.fill_diagonal(adjacency, 0)
        degree = (adjacency + adjacency.T).sum(axis=1, keepdims=True)
        expected = [
            x[step],
            adjacency.sum(axis=1),
            adjacency.sum(axis=0),
            (adjacency + adjacency.T) @ x[step] / np.where(degree, degree, np.nan),
            x[step - 1],
            x[step - 7 : step].mean(axis=0),
            np.nanmean(targets[: min(step, data.metadata.parts["train"][1]) + 1], axis=0),
        ]
        items = NodeItems(np.full(14, step), 0 * nodes, 0 * nodes, nodes)
        actual = SnapshotFeatures(data).compute_features(items)
        np.testing.assert_allclose(actual, np.column_stack(expected), atol=1e-5)


def make_series_pair(step):
    raw = sequence_data.make_series(steps=60)
    raw.values[:] = np.where(np.isnan(raw.values), np.nan, np.nancumsum(raw.values - 5, axis=0))
    values = raw.values.copy()
    values[step:] = 100 - values[step:]
    return raw, replace(raw, values=values)


def make_snapshot_pair(step, **options):
    """Labels change throughout the test split, since no prediction may read them."""
    raw = sequence_data.make_labeled_snapshots(steps=60, **options)
    features, labels, weight = raw.features.values.copy(), raw.labels.values.copy(), raw.weight + 0
    features[raw.features.offsets[step] :] *= -1
    weight[raw.offsets[step] :] += 5
    first_label = raw.labels.offsets[52]
    labels[first_label:] = labels[first_label:][::-1]
    return raw, replace(
        raw,
        weight=weight,
        features=replace(raw.features, values=features),
        labels=replace(raw.labels, values=labels),
    )


@pytest.mark.parametrize(
    ("make_pair", "options", "settings"),
    [
        (make_series_pair, {}, {"horizon": 3, "period": 4, "clock": ("time_of_day",)}),
        (make_snapshot_pair, {}, {}),
        (make_snapshot_pair, {"presence": 0.7}, {}),
        (make_snapshot_pair, {"presence": 0.7, "classes": 3}, {}),
    ],
)
def test_node_predictions_are_independent_of_later_data(make_pair, options, settings):
    data, changed = (prepare_sequence(raw, **settings) for raw in make_pair(55, **options))
    expected, actual = (predict_test_split(each)["prediction"] for each in (data, changed))
    is_earlier = list_scored_items(data, "test")["period"] < 55
    assert is_earlier.any() and np.array_equal(actual[is_earlier], expected[is_earlier])
    assert not np.array_equal(actual, expected)


@pytest.mark.parametrize("protocol", ["standard", "published"])
def test_snapshot_link_scores_are_independent_of_their_own_and_later_snapshots(protocol):
    raw, _ = make_random_snapshots(steps=30)
    raw.target[raw.offsets[27] :] = np.sort(raw.target[raw.offsets[27] :])
    data = prepare_sequence(make_random_snapshots(steps=30)[0], protocol=protocol)
    changed = prepare_sequence(raw, protocol=protocol)
    sources, candidates = np.arange(14), np.tile(np.arange(14), (14, 1))
    links = np.full(14, data.links.offsets[28] - 1)  # the last link of snapshot 27
    expected, actual = (
        gradient_boosting.LinkTrees(each, 10, 0)._score_pairs(sources, candidates, links)
        for each in (data, changed)
    )
    assert expected.std() > 0 and np.array_equal(actual, expected)


def test_trees_learn_the_feature_that_determines_the_target():
    data = prepare_sequence(sequence_data.make_labeled_snapshots(classes=3, presence=0.6, nodes=60))
    assert compute_test_scores(data, predict_test_split(data))["balanced_accuracy"] == 1
    data = prepare_sequence(sequence_data.make_labeled_snapshots(nodes=60))
    assert (
        compute_test_scores(data, predict_test_split(data, 40))["mae"] < 0.6
    )  # 2.4 for a constant


def test_trees_forecast_each_channel_and_step_ahead_in_its_own_unit(monkeypatch):
    monkeypatch.setattr(gradient_boosting, "_VALUES_PER_CHUNK", 500)
    raw = sequence_data.make_series(steps=80, missing=0)
    raw.values[:] = (np.arange(80)[:, None, None] + np.arange(6)[:, None]) % 2 * [1, 1000]
    data = prepare_sequence(raw, horizon=2)
    items, predictions = list_scored_items(data, "test"), predict_test_split(data, 60)
    errors = (predictions["prediction"] - items["target"]) / 1000.0 ** items["channel"]
    assert np.abs(errors).mean() < 0.1  # 0.5 for a constant or the last value


def test_each_seed_is_a_run_that_its_weights_reproduce(tmp_path):
    raw, config = make_series_pair(0)[0], {"trees": 5}
    experiment, data = sequence_data.build_sequence_experiment(raw, "gradient_boosting", tmp_path)
    results = fit_trials(experiment, config, experiment.list_assessment_trials(None, None), data)
    assert len({result.record.test["mae"] for result in results}) == 5
    actual = predict_with_weights(experiment, config, results[3].weights, data)
    np.testing.assert_equal(actual, results[3].predictions)


def test_fit_samples_a_bounded_number_of_rows(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(gradient_boosting, "MAX_ROWS", 80)
    monkeypatch.setattr(gradient_boosting, "MAX_STEPS", 8)
    monkeypatch.setattr(
        gradient_boosting,
        "BoostedTrees",
        lambda *tables, **_: sizes.append([len(table.features) for table in tables[:2]]),
    )
    series = prepare_sequence(sequence_data.make_series(steps=200, missing=0))
    for data in (series, prepare_event_data(tmp_path, make_random_events())):
        GradientBoosting(1).fit(data, 0)
    assert sizes == [[80, 20], [80, 20]]


RAMP = np.arange(40.0)[:, None]


@pytest.mark.parametrize(
    ("training", "num_classes", "expected"),
    [
        (Table(RAMP[:3], np.array([1.0, 2, 9])), 0, 2),
        (Table(RAMP * [np.nan, 0], RAMP[:, 0]), 0, 19.5),
        (Table(RAMP, np.full(40, 7.0)), 0, 7),
        (Table(RAMP, np.full(40, 1)), 3, [0, 1, 0]),
        (Table(RAMP[:4], np.array([0, 0, 0, 2])), 3, [0.75, 0, 0.25]),
    ],
    ids=["three rows", "constant features", "constant targets", "one class", "four rows"],
)
def test_trees_predict_a_constant_from_degenerate_data(training, num_classes, expected):
    trees = BoostedTrees(training, training, 5, 0, num_classes)
    np.testing.assert_allclose(trees.predict(training.features[:2]), [expected] * 2)


@pytest.mark.parametrize("validation_targets", [[1, 1], [1, 2]])
def test_trees_accept_a_class_that_training_lacks(validation_targets):
    training = Table(RAMP, np.repeat([0, 2], [30, 10]))
    validation = Table(RAMP[-2:], np.array(validation_targets))
    trees = BoostedTrees(training, validation, 20, 0, num_classes=3, balances_classes=True)
    probabilities = trees.predict(RAMP)
    assert not probabilities[:, 1].any() and (probabilities.argmax(1) == training.targets).all()


@pytest.mark.parametrize("trees", [0, 2.5])
def test_gradient_boosting_refuses_an_invalid_tree_count(trees):
    with pytest.raises(StudyError, match="`trees` must be a positive integer"):
        GradientBoosting(trees)


def test_gradient_boosting_imports_neither_torch_nor_scikit_learn_until_it_fits():
    check = "sys.exit('torch' in sys.modules or 'sklearn' in sys.modules)"
    command = f"import sys, {gradient_boosting.__name__}; {check}"
    subprocess.run([sys.executable, "-c", command], check=True)


@pytest.mark.parametrize(
    ("entry", "metric", "bounds"),
    [
        ({"name": "uci_messages", "protocol": {"hard_negatives": False}}, "auroc", (0.93, 0.96)),
        ({"name": "los_loop", "lags": 12, "horizon": 12}, "rmse", (7.0, 7.5)),
    ],
)
def test_gradient_boosting_reaches_its_scores_on_real_data(
    real_data, tmp_path, entry, metric, bounds
):
    study = {"name": "x", "data_dir": str(real_data), "datasets": [entry], "models": []}
    [dataset] = build_plan(study, tmp_path).datasets
    data = prepare_graph(load_dataset(dataset).graph, dataset)
    assert bounds[0] < compute_test_scores(data, predict_test_split(data, 100))[metric] < bounds[1]


def test_find_distinct_rows_matches_numpy_and_treats_nans_as_equal():
    values = np.random.default_rng(0).integers(3, size=(500, 4)).astype(float)
    features = np.where(values == 2, np.nan, values)
    distinct, inverse = gradient_boosting._find_distinct_rows(features)
    assert len(distinct) == len(np.unique(values, axis=0))
    np.testing.assert_array_equal(distinct[inverse], features)
