"""The protocols `dyglib` and `tgb`, against their definitions and their reference values."""

import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.event_data import build_event_dataset, build_events, make_random_events
from sklearn.metrics import average_precision_score, roc_auc_score

from dygbench.config.planning import build_plan, load_plan
from dygbench.data.held_out import sample_held_out_nodes
from dygbench.data.links import LinkDataset
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset
from dygbench.errors import DataError, StudyError
from dygbench.evaluation.scoring import compute_selection_score, compute_test_scores
from dygbench.io.negative_lists import attach_negative_lists
from dygbench.models.baselines.edgebank import EdgeBank

STUDIES = Path(__file__).parents[2] / "studies"
WIKIPEDIA = {
    "kind": "events",
    "path": "wikipedia/wikipedia_no_features.csv.gz",
    "bipartite": True,
}
# The entry; the sizes of the five sets; the sum of the held-out nodes' ids and of the test
# negatives' ids; AP and AUROC; the mean and SD of AP with historical and inductive negatives.
DYGLIB_REFERENCES = {
    "dyglib_uci": (
        {"path": "dyglib_uci/ml_uci.csv.xz"},
        [34352, 8975, 8976, 5002, 5932],
        [224768, 8402739],
        [76.2015, 77.3010],
        [(65.23, 0.21), (57.39, 0.09)],
    ),
    "dyglib_enron": (
        {"path": "dyglib_enron/ml_enron.csv.xz"},
        [69452, 18786, 18785, 5232, 4206],
        [1843, 1735282],
        [83.5319, 87.0476],
        [(76.72, 0.17), (73.95, 0.06)],
    ),
    "dyglib_wikipedia": (
        WIKIPEDIA,
        [81029, 23621, 23621, 12016, 11715],
        [5108188, 206054834],
        [90.3710, 90.7793],
        [(73.40, 0.17), (80.76, 0.08)],
    ),
}


def resolve_entry(protocol, entry, directory=Path()):
    return build_plan(
        {"protocol": protocol, "datasets": [entry], "models": []}, directory
    ).datasets[0]


def load_real_data(directory, protocol, entry):
    if not (directory / entry["path"]).exists():
        pytest.skip(f"{entry['path']} is missing")
    dataset = resolve_entry(protocol, entry, directory)
    raw = load_dataset(dataset).graph
    return raw, prepare_graph(raw, dataset)


def prepare_stream(protocol, raw=None, select_by="auroc", **settings):
    dataset = build_event_dataset(protocol, **settings).model_copy(update={"select_by": select_by})
    return prepare_graph(raw or make_random_events(events=600, nodes=40, span=300), dataset)


def list_pairs(source, target):
    return list(zip(source.tolist(), target.tolist(), strict=True))


@pytest.mark.parametrize("name", DYGLIB_REFERENCES)
def test_edgebank_matches_the_dyglib_references(real_data, name):
    entry, sizes, id_sums, random_scores, distributions = DYGLIB_REFERENCES[name]
    raw, data = load_real_data(real_data, "dyglib", {"name": name, **entry})
    links, statistics = LinkDataset(data), data.metadata.statistics
    samples = [links.get_samples(split) for split in ("train", "validation", "test")]
    new_node_sizes = [statistics[f"new_node_{split}_events"] for split in ("validation", "test")]
    assert [*map(len, samples), *new_node_sizes] == sizes
    stream = replace(raw, source=links.source, target=links.target)
    held_out = sample_held_out_nodes(stream, data.metadata.sizes["train"], 0.1)
    assert [(held_out + 1).sum(), (samples[2].negative_target + 1).sum()] == id_sums

    experiments = load_plan(STUDIES / "dyglib.yaml").cells
    [[memories]] = [
        each.list_model_configs()
        for each in experiments
        if (each.dataset.name, each.model.name) == (name, "edgebank")
    ]
    scores = compute_test_scores(data, EdgeBank(**memories).predict(data, "test"))
    assert [round(100 * scores[metric], 4) for metric in ("ap", "auroc")] == random_scores
    for variant, (mean, deviation) in zip(("historical", "inductive"), distributions, strict=True):
        assert 100 * scores[f"ap_{variant}"] == pytest.approx(mean, abs=3 * deviation)


@pytest.mark.parametrize(
    ("entry", "memory", "expected"),
    [
        ({"name": "tgbl_wiki", **WIKIPEDIA}, "all", [0.52665, 0.49467]),
        (
            {"name": "tgbl_enron", "path": "dyglib_enron/ml_enron.csv.xz"},
            "duration",
            [0.16695, 0.14138],
        ),
    ],
)
def test_edgebank_matches_the_tgb_references(real_data, entry, memory, expected):
    _, data = load_real_data(real_data, "tgb", entry)
    validation, test = (EdgeBank(memory).predict(data, split) for split in ("validation", "test"))
    actual = (
        compute_selection_score(data, "mrr", validation),
        compute_test_scores(data, test)["mrr"],
    )
    assert [round(score, 5) for score in actual] == expected


def test_batches_keep_the_file_order_of_equal_times(tmp_path):
    rows = [(9 - index % 10, index % 7, index // 5) for index in range(100)]
    lines = ["source,target,time", *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "events.csv").write_text("\n".join(lines))
    entry = {"name": "events", "kind": "events", "path": "events.csv"}
    _, data = load_real_data(tmp_path, "tgb", entry)
    assert list_pairs(data.links.source, data.links.target) == [row[:2] for row in rows]


@pytest.mark.parametrize("pass_index", [0, 1])
@pytest.mark.parametrize("variant", ["historical", "inductive"])
def test_pair_negatives_come_from_their_pool(variant, pass_index):
    data = prepare_stream("dyglib")
    links = LinkDataset(data).list_passes("test")[pass_index]
    samples, times = links.get_samples("test"), data.times
    base = samples.link if pass_index else np.arange(len(times))
    first_test_event, short_pool_count = links.get_split_span("validation").stop, 0

    def find_pairs(events):
        return set(list_pairs(links.source[events], links.target[events]))

    for index in links.get_batch_range("test"):
        events = links.list_batch_links(index)
        start, stop = times[events[[0, -1]]]
        pool = find_pairs(base[times[base] <= start])
        pool -= find_pairs(base[(times[base] >= start) & (times[base] <= stop)])
        if variant == "inductive":
            pool -= find_pairs(base[base < first_test_event])
        negatives = list_pairs(*links.get_variant_pairs(variant, events))
        num_fillers = max(len(events) - len(pool), 0)
        assert len(set(negatives[num_fillers:]) & pool) == len(events) - num_fillers
        assert len(set(negatives[:num_fillers]) - find_pairs(events)) == num_fillers
        short_pool_count += num_fillers > 0
    assert short_pool_count or (variant, pass_index) == ("historical", 0)


def test_new_node_pass_scores_the_events_with_an_untrained_node():
    data = prepare_stream("dyglib")
    links, new_node_links = LinkDataset(data).list_passes("test")
    training, test = links.get_samples("train"), links.get_samples("test")
    seen = {*training.source, *training.target}
    assert len(seen) == 36
    assert set(training.negative_target) <= set(training.target)
    expected = [link for link in test.link if not {links.source[link], links.target[link]} <= seen]
    batches = [new_node_links.list_batch_links(i) for i in new_node_links.get_batch_range("test")]
    assert [batch.tolist() for batch in batches] == [expected[:16], expected[16:]]
    assert set(links.count_batch_links()[links.get_batch_range("train")[:-1]]) == {16}


def test_scores_are_unweighted_means_over_batches():
    data, generator = prepare_stream("dyglib"), np.random.default_rng(0)
    shapes = EdgeBank().predict(data, "test")
    predictions = {name: generator.integers(5, size=len(values)) for name, values in shapes.items()}
    scores = compute_test_scores(data, predictions)
    assert len(scores) == 12
    for metric, actual in scores.items():
        formula, *parts = metric.removesuffix("_new_node").split("_")
        suffix = "_new_node" * metric.endswith("_new_node")
        pairs = np.stack(
            [predictions[name + suffix] for name in ["positive", *(parts or ["negative"])]]
        )
        compute_score = {"ap": average_precision_score, "auroc": roc_auc_score}[formula]
        batches = np.split(pairs, range(16, pairs.shape[1], 16), axis=1)
        expected = [
            compute_score(np.repeat([1, 0], each.shape[1]), each.ravel()) for each in batches
        ]
        assert actual == pytest.approx(np.mean(expected)), metric


def score_by_node(sources, candidates, links):
    return ((sources[:, None] + candidates) % 7).astype(np.float32)


def compute_rank(source, target, negatives):
    scores, positive = (source + np.asarray(negatives)) % 7, (source + target) % 7
    return 1 + ((scores > positive).sum() + (scores >= positive).sum()) / 2


def test_tgb_ranks_among_all_other_destinations(monkeypatch):
    monkeypatch.setattr("dygbench.data.links.MAX_RANKED_PAIRS", 100)
    raw = make_random_events(events=300, span=30, bipartite=True)
    links = LinkDataset(prepare_stream("tgb", raw))
    samples, expected = links.get_samples("test"), []
    for link in samples.link:
        is_concurrent = (raw.source == raw.source[link]) & (raw.times == raw.times[link])
        negatives = np.setdiff1d(np.arange(15, 30), raw.target[is_concurrent])
        expected.append(compute_rank(raw.source[link], raw.target[link], negatives))
    assert links.predict("test", samples, score_by_node)["rank"].tolist() == expected


def write_negative_archive(directory, content):
    with zipfile.ZipFile(path := directory / "tgbl.zip", "w") as archive:
        archive.writestr(
            "lists.pkl", content if isinstance(content, bytes) else pickle.dumps(content, 5)
        )
    return path


def test_tgb_ranks_among_the_listed_negatives(tmp_path):
    raw, generator = make_random_events(), np.random.default_rng(0)
    keys = list(zip(*(np.int64(each) for each in (raw.source, raw.target, raw.times)), strict=True))
    lists = {
        key: generator.choice(30, index % 6, replace=False).astype([int, float][index % 2])
        for index, key in enumerate(keys)
    }
    listed = attach_negative_lists(raw, write_negative_archive(tmp_path, lists), ["lists.pkl"])
    links = LinkDataset(prepare_stream("tgb", listed, "mrr"))
    for split in ("validation", "test"):
        samples = links.get_samples(split)
        expected = [compute_rank(*keys[link][:2], lists[keys[link]]) for link in samples.link]
        assert links.predict(split, samples, score_by_node)["rank"].tolist() == expected
    with pytest.raises(DataError, match="have no list for the event"):
        prepare_stream("tgb", replace(listed, negative_lists={}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([1, 2], "it holds a list"),
        ({(0, 1): np.arange(3)}, "is not a dict from"),
        ({(0, 1, 2): np.array([30])}, "integers from 0 to 29"),
        ({(0, 1, 2): np.array([0.5])}, "integers from 0 to 29"),
        ({(0, 1, 2): Path("x")}, "which is not allowed"),
        (b"", "cannot be read"),
    ],
)
def test_invalid_negative_files_are_refused(tmp_path, content, message):
    path = write_negative_archive(tmp_path, content)
    with pytest.raises(DataError, match=message):
        attach_negative_lists(make_random_events(), path, ["lists.pkl"])


def test_selection_by_mrr_leaves_the_standard_test_predictions_unchanged():
    expected, actual = (prepare_stream("standard", select_by=each) for each in ("auroc", "mrr"))
    np.testing.assert_equal(
        EdgeBank().predict(actual, "test"), EdgeBank().predict(expected, "test")
    )
    assert "rank" not in EdgeBank().predict(expected, "validation")
    validation = EdgeBank().predict(actual, "validation")
    assert compute_selection_score(actual, "mrr", validation) == pytest.approx(
        np.mean(1 / validation["rank"])
    )


def test_dyglib_refuses_a_stream_without_possible_negatives():
    raw = build_events(np.zeros(40, int), np.ones(40, int), np.arange(40))
    with pytest.raises(DataError, match="no historical negative can be drawn"):
        prepare_stream("dyglib", raw)


@pytest.mark.parametrize(
    ("protocol", "expected"), [("dyglib", "ap"), ("tgb", "mrr"), ("standard", "auroc")]
)
def test_protocol_sets_the_default_selection_metric(protocol, expected):
    assert resolve_entry(protocol, "uci_messages").select_by == expected


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"protocol": "dyglib", "select_by": "mrr"}, "computes no mrr"),
        ({"protocol": "published", "select_by": "mrr"}, "computes no mrr"),
        ({"protocol": "dyglib", "select_by": "f1"}, "select_by"),
        ({"protocol": {"held_out_share": 0.1}}, "needs `event_negatives: dyglib`"),
        ({"protocol": "tgb", "name": "montevideo"}, "is for events, not series"),
    ],
)
def test_conflicting_link_settings_are_refused(entry, message):
    with pytest.raises(StudyError, match=message):
        resolve_entry("standard", {"name": "uci_messages", **entry})


def test_extended_data_keeps_the_held_out_nodes():
    raw = make_random_events(events=600, nodes=40, span=300)
    reference = prepare_stream("dyglib", raw.take_events(np.arange(500)))
    extended = prepare_graph(raw, build_event_dataset("dyglib"), reference=reference)
    for split in ("train", "validation"):
        expected, actual = (LinkDataset(each).get_samples(split) for each in (reference, extended))
        np.testing.assert_array_equal(actual.link, expected.link)
