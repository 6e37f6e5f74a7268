"""Prepared data in memory against the same data on disk, and its typed views."""

import numpy as np
import pytest
from helpers import event_data, sequence_data
from numpy.testing import assert_array_equal

from dygbench.config.plan import DatasetConfig
from dygbench.data.prepare import prepare_graph

CASES = {
    "series": ("series", "node_regression", sequence_data.make_series),
    "links": ("snapshots", "link", sequence_data.make_featured_links),
    "classes": (
        "snapshots",
        "node_classification",
        lambda: sequence_data.make_labeled_snapshots(2, 0.7),
    ),
    "events": ("events", "link", event_data.make_random_events),
}


def prepare_case(name, directory=None):
    kind, task, make_graph = CASES[name]
    graph = make_graph()
    dataset = DatasetConfig(name=name, kind=kind, task=task, select_by="auroc")
    return graph, prepare_graph(graph, dataset, directory)


@pytest.mark.parametrize("name", CASES)
def test_prepare_graph_gives_the_same_data_in_memory_as_on_disk(name, tmp_path):
    (_, in_memory), (_, on_disk) = prepare_case(name), prepare_case(name, tmp_path)
    assert in_memory.fingerprint == on_disk.fingerprint
    assert (in_memory.metadata, in_memory.node_ids) == (on_disk.metadata, on_disk.node_ids)
    for array_name in on_disk.metadata.arrays:
        assert_array_equal(in_memory[array_name], on_disk[array_name], strict=True)


def test_prepare_graph_copies_the_arrays_that_it_keeps_in_memory():
    graph, data = prepare_case("series")
    expected = graph.weight.copy()
    graph.weight[:] = 0
    assert_array_equal(data.graph.weight, expected)


def test_views_of_a_series_hold_its_graph_and_targets():
    graph, data = prepare_case("series")
    assert_array_equal([data.graph.source, data.graph.target], [graph.source, graph.target])
    assert_array_equal(data.node_targets.values, graph.values.transpose(0, 2, 1))
    assert data.node_targets.channels == graph.channels
    assert data.has_node_targets and not data.has_links and data.node_features.rows is None
    with pytest.raises(KeyError, match="has no array 'link_source'"):
        _ = data.links


def test_views_of_snapshots_hold_the_rows_of_existing_nodes():
    graph, data = prepare_case("classes")
    assert data.node_features.dense is None and data.node_targets.classes == graph.classes
    assert_array_equal(data.node_features.rows.node, graph.features.node)
    assert_array_equal(np.nonzero(data.graph.exists)[1], graph.features.node)


def test_views_of_a_stream_hold_its_events_and_links():
    graph, data = prepare_case("events")
    assert_array_equal([data.links.source, data.links.target], [graph.source, graph.target])
    assert_array_equal(data.events.times, graph.times)
    assert data.events.features.shape == graph.features.shape
    assert data.events.num_training_events == data.metadata.sizes["train"]
