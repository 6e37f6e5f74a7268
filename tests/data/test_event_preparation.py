"""The batches, scalers and node features of a prepared event stream."""

import numpy as np
from helpers.event_data import (
    build_event_dataset,
    build_events,
    make_random_events,
    prepare_event_data,
)

from dygbench.data.events import hash_node_features, prepare_events
from dygbench.data.links import list_link_items


def test_prepare_events_keeps_equal_times_in_one_batch_and_split(tmp_path):
    raw = make_random_events(events=600, nodes=90, span=14)
    data = prepare_event_data(tmp_path, raw)
    offsets = data.links.offsets
    assert (offsets[0], offsets[-1]) == (0, 600)
    assert (raw.times[offsets[1:-1] - 1] < raw.times[offsets[1:-1]]).all()
    assert (
        offsets[data.metadata.parts["test"][0]] == (raw.times <= np.quantile(raw.times, 0.85)).sum()
    )


def test_prepare_events_counts_published_batches_from_each_split_start(tmp_path):
    data = prepare_event_data(tmp_path, make_random_events(), build_event_dataset("published"))
    for split, (first, last) in data.metadata.parts.items():
        sizes = np.diff(data.links.offsets[first : last + 1])
        assert set(sizes[:-1]) == {16} and sizes.sum() == data.metadata.sizes[split]


def test_prepare_events_reuses_the_training_scalers_for_later_data(tmp_path):
    raw = make_random_events(node_features=np.arange(60, dtype=np.float32).reshape(30, 2))
    first = prepare_event_data(tmp_path, raw)
    longer = build_events(
        np.r_[raw.source, raw.source],
        np.r_[raw.target, raw.target],
        np.r_[raw.times, raw.times + 1000],
        np.r_[raw.features, raw.features * 9],
        node_features=raw.node_features,
    )
    metadata, arrays = prepare_events(longer, build_event_dataset(), reference=first)
    assert metadata.details == first.metadata.details
    for name in ("gap_mean", "node_features", "event_features"):
        assert np.array_equal(arrays[name][: len(first[name])], first[name])


def test_hash_node_features_depends_only_on_the_id():
    features = hash_node_features([str(node) for node in range(2000)])
    assert np.array_equal(hash_node_features(["7", "007"])[0], features[7])
    assert hash_node_features(["007"]) != features[7]
    assert np.allclose(np.quantile(features, [0, 0.5, 1]), [0, 0.5, 1], atol=0.04)


def test_list_link_items_marks_events_with_an_endpoint_unseen_in_training(tmp_path):
    raw = make_random_events(nodes=200)
    data = prepare_event_data(tmp_path, raw)
    num_training_events, items = data.metadata.sizes["train"], list_link_items(data, "test")
    seen = {*raw.source[:num_training_events], *raw.target[:num_training_events]}
    expected = [not {u, v} <= seen for u, v in zip(items["source"], items["target"], strict=True)]
    assert list(items["unseen"]) == expected and 0 < sum(expected) < len(expected)
