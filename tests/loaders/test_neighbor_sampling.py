"""The nodes that each attention layer embeds."""

import pytest
import torch
from helpers.event_data import MODELS, build_event_task, make_random_events, prepare_event_data

from dygbench.loaders.neighbor_sampling import sample_subgraph


@pytest.fixture
def batches(tmp_path):
    data = prepare_event_data(tmp_path, make_random_events(events=600, nodes=150))
    return build_event_task(data, MODELS["tgat"]).iter_batches("train")


def test_sample_subgraph_gives_each_layer_exactly_the_required_nodes(batches):
    for batch in batches:
        required = batch.queries.distinct.nodes.unique()
        subgraph = sample_subgraph(batch.past, batch.queries, 3, 5)
        for block in reversed(subgraph.blocks):
            has_event = batch.past.degrees(required) > 0
            outputs = subgraph.nodes[: block.num_outputs]
            assert outputs[: block.num_isolated].equal(required[~has_event])
            assert outputs[block.num_isolated :].sort().values.equal(required[has_event])
            neighbors = batch.past.neighbors(required, 5).nodes
            required = torch.cat([required, neighbors.flatten()]).unique()
            assert block.num_inputs == len(required)


def test_sample_subgraph_lists_each_node_once(batches):
    for batch in batches:
        past, queries = batch.past, batch.queries
        query_nodes = torch.cat([queries.sources, queries.candidates.flatten()]).unique()
        subgraph = sample_subgraph(past, queries, 2, 5)
        for nodes in (queries.distinct.nodes, subgraph.asked.nodes):
            assert nodes.sort().values.equal(query_nodes)
        assert queries.num_isolated == (past.degrees(query_nodes) == 0).sum()
        assert len(subgraph.nodes) == len(subgraph.nodes.unique())
