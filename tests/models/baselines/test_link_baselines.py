"""The link baselines against loops over all earlier links, and against published figures."""

import subprocess
import sys

import numpy as np
import pytest
from helpers.event_data import (
    make_random_events,
    make_random_snapshots,
    prepare_event_data,
    prepare_link_data,
)
from sklearn.metrics import f1_score, roc_auc_score

from dygbench.config.planning import build_plan
from dygbench.data.links import LinkDataset, list_link_items
from dygbench.datasets.loading import load_dataset
from dygbench.errors import StudyError
from dygbench.models.baselines.decayed_degree import DecayedDegree
from dygbench.models.baselines.edgebank import EdgeBank
from dygbench.models.baselines.edgebank_window import EdgeBankWindow
from dygbench.models.baselines.popularity import Popularity
from dygbench.models.baselines.previous_snapshot import PreviousSnapshot
from dygbench.models.baselines.recency import Recency


def score_with_loops(data, split, score):
    """`score(earlier links as (u, v, batch, time), batch, u, v)` for positives and negatives."""
    links, items = LinkDataset(data), list_link_items(data, split)
    batch_indices = links.find_batch_index(np.arange(len(links.source)))
    times = data.times if data.metadata.kind == "events" else batch_indices
    edges = list(zip(links.source, links.target, batch_indices, times, strict=True))
    edges += [] if links.directed else [(v, u, p, t) for u, v, p, t in edges]
    return np.array(
        [
            [
                score([edge for edge in edges if edge[2] < batch_index], batch_index, u, v)
                for batch_index, u, v in zip(
                    items["period"] + links.lag, items[a], items[b], strict=True
                )
            ]
            for a, b in (("source", "target"), ("negative_source", "negative_target"))
        ]
    )


def predict_test_logits(baseline, data):
    predictions = baseline.predict(data, "test")
    return np.array([predictions["positive"], predictions["negative"]])


def assert_pairs(baseline, data, is_recent):
    def is_linked(earlier, batch_index, u, v):
        return any(edge[:2] == (u, v) and is_recent(batch_index, *edge[2:]) for edge in earlier)

    expected = score_with_loops(data, "test", is_linked)
    assert expected.any() and np.array_equal(predict_test_logits(baseline, data) > 0, expected)


def assert_counts(baseline, data, score):
    threshold = np.median(score_with_loops(data, "train", score))
    assert np.allclose(
        predict_test_logits(baseline, data),
        score_with_loops(data, "test", score) - threshold,
        atol=1e-4,
    )


@pytest.mark.parametrize("directed", [True, False])
def test_link_baselines_equal_loops_on_events(tmp_path, directed):
    raw = make_random_events(nodes=14, directed=directed)
    data = prepare_event_data(tmp_path, raw)
    times, offsets = data.times, data.links.offsets
    window = 0.3 * (times[data.metadata.sizes["train"] - 1] - times[0])
    assert_pairs(EdgeBank(), data, lambda *_: True)
    assert_pairs(EdgeBankWindow(0.3), data, lambda now, _, t: times[offsets[now]] - t <= window)

    def score_popularity(earlier, batch_index, u, v):
        count = sum(0.7 ** (batch_index - 1 - p) for _, w, p, _ in earlier if w == v)
        return np.log(count + np.finfo(float).tiny)

    assert_counts(Popularity(0.7), data, score_popularity)


@pytest.mark.parametrize("protocol", ["standard", "published"])
@pytest.mark.parametrize("directed", [True, False])
def test_link_baselines_equal_loops_on_snapshots(tmp_path, directed, protocol):
    data = prepare_link_data(tmp_path, make_random_snapshots(1, directed=directed)[0], protocol)
    assert_pairs(EdgeBank(), data, lambda *_: True)
    assert_pairs(PreviousSnapshot(), data, lambda now, batch_index, _: batch_index == now - 1)

    def score_degrees(earlier, batch_index, *endpoints):
        num_directions = 1 if directed else 2
        return sum(
            np.log1p(
                sum(0.9 ** (batch_index - 1 - e[2]) * e[:2].count(node) for e in earlier)
                / num_directions
            )
            for node in endpoints
        )

    assert_counts(DecayedDegree(0.9), data, score_degrees)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("kind", ["events", "snapshots"])
def test_recency_equals_loops(tmp_path, kind, directed):
    if kind == "events":
        data = prepare_event_data(tmp_path, make_random_events(directed=directed))
    else:
        data = prepare_link_data(tmp_path, make_random_snapshots(1, directed=directed)[0])

    def score_recency(earlier, batch_index, u, v):
        def compute_age(time):
            if kind == "snapshots":
                return batch_index - time
            now = data.times[data.links.offsets[batch_index]]
            return np.count_nonzero((time <= data.times) & (data.times < now))

        if pair_times := [edge[3] for edge in earlier if {*edge[:2]} == {u, v}]:
            return 1 / (1 + compute_age(max(pair_times)))
        target_times = [edge[3] for edge in earlier if v in edge[:2]]
        return -np.log1p(compute_age(max(target_times))) if target_times else -1000

    expected = score_with_loops(data, "test", score_recency)
    assert (expected > 0).any() and (expected < 0).any()
    np.testing.assert_allclose(predict_test_logits(Recency(), data), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("baseline", "value"), [(Popularity, 0), (DecayedDegree, 2), (EdgeBankWindow, 0)]
)
def test_link_baselines_refuse_hyperparameters_out_of_range(baseline, value):
    with pytest.raises(StudyError, match="must be above 0"):
        baseline(value)


def test_link_baselines_import_no_torch():
    baselines = (EdgeBank, EdgeBankWindow, Popularity, PreviousSnapshot, DecayedDegree, Recency)
    modules = ", ".join(baseline.__module__ for baseline in baselines)
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"],
        check=True,
    )


def prepare_published(real_data, tmp_path, entry):
    study = {"name": "x", "protocol": "published", "data_dir": str(real_data), "datasets": [entry]}
    [dataset] = build_plan(study | {"models": ["edgebank"]}, tmp_path).datasets
    return prepare_event_data(tmp_path, load_dataset(dataset).graph, dataset)


def compute_auroc_and_f1(baseline, data):
    logits = predict_test_logits(baseline, data)
    truth = np.repeat([1, 0], logits.shape[1])
    return roc_auc_score(truth, logits.ravel()), f1_score(truth, logits.ravel() > 0)


def test_edgebank_equals_the_reference_values_on_wikipedia(real_data, tmp_path):
    entry = {
        "name": "wiki",
        "kind": "events",
        "path": str(real_data / "wikipedia" / "wikipedia_no_features.csv.gz"),
        "columns": {"source": "u", "target": "i", "time": "ts", "features": []},
        "bipartite": True,
    }
    data = prepare_published(real_data, tmp_path, entry)
    assert list(data.metadata.sizes.values()) == [110_232, 23_621, 23_621]
    assert np.round(compute_auroc_and_f1(EdgeBank(), data), 4).tolist() == [0.9182, 0.9109]
    assert np.round([data.events.gap_mean, data.events.gap_deviation], 2).tolist() == [
        42410.88,
        180067.04,
    ]


def test_edgebank_equals_the_reference_values_on_uci_messages(real_data, tmp_path):
    data = prepare_published(real_data, tmp_path, "uci_messages")
    assert list(data.metadata.sizes.values()) == [41_884, 8_975, 8_976]
    assert np.round(compute_auroc_and_f1(EdgeBank(), data), 4).tolist() == [0.7811, 0.7197]


def test_decayed_degree_equals_the_reference_value_on_bitcoin_alpha(real_data, tmp_path):
    auroc, _ = compute_auroc_and_f1(
        DecayedDegree(0.99), prepare_published(real_data, tmp_path, "bitcoin_alpha")
    )
    assert auroc == pytest.approx(0.99, abs=0.006)
