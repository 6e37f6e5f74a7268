"""The layers of event models, one at a time."""

from contextlib import nullcontext

import pytest
import torch
from helpers.event_data import MODELS, build_event_task, make_random_events, prepare_event_data
from torch.testing import assert_close

from dygbench.models.blocks.stream import TemporalAttention, TimeCode, hops
from dygbench.models.blocks.stream.attention import draw_dropout_masks
from dygbench.models.blocks.stream.messages import get_latest_messages
from dygbench.ops.dispatch import disable_fused_kernels


@pytest.fixture
def task(tmp_path):
    return build_event_task(
        prepare_event_data(tmp_path, make_random_events(nodes=90)), MODELS["tgat"]
    )


@pytest.mark.parametrize("dispatch", [nullcontext, disable_fused_kernels])
def test_temporal_attention_equals_pyg_transformer_conv(task, dispatch):
    from torch_geometric.nn import TransformerConv

    *_, batch = task.iter_batches("train")
    past, subgraph = batch.past, hops(batch.past, batch.queries, 1, 5)
    attention = TemporalAttention(task.loader.stream, inputs=17, head_width=16, layers=1).eval()
    [layer], conv = attention.layers, TransformerConv(17, 16, heads=2, edge_dim=18)
    with torch.no_grad():
        feature_weight, time_weight = conv.lin_edge.weight.split([2, 16], dim=1)
        for weight, linear in ((layer.key, conv.lin_key), (layer.value, conv.lin_value)):
            linear.bias.zero_()
            weight.copy_(torch.cat([feature_weight, linear.weight, time_weight], 1).view(2, 16, -1))
        layer.query.copy_(conv.lin_query.weight), layer.query_bias.copy_(conv.lin_query.bias)
        layer.skip.copy_(conv.lin_skip.weight), layer.skip_bias.copy_(conv.lin_skip.bias)
    x, nodes = torch.randn(90, 17), torch.arange(90)
    neighbors, events, valid_mask = past.neighbors(nodes, 5)
    edges = torch.stack([neighbors[valid_mask], nodes[:, None].expand(-1, 5)[valid_mask]])
    time_codes = attention.time_code(past.gap(past.now, past.times(events[valid_mask])))
    expected = conv(x, edges, torch.cat([past.features(events[valid_mask]), time_codes], 1)).tanh()
    with dispatch():
        [embeddings] = attention(x[None, subgraph.nodes], subgraph, [])
    query_nodes, index = batch.queries.distinct
    assert len(embeddings) == len(query_nodes)
    assert_close(embeddings[subgraph.asked.places], expected[query_nodes[index]])


def test_draw_dropout_masks_drops_a_tenth_independently_and_preserves_the_mean(tmp_path):
    data = prepare_event_data(tmp_path, make_random_events(events=600, nodes=150))
    *_, batch = build_event_task(data, MODELS["tgat"]).iter_batches("train")
    generators = [torch.Generator().manual_seed(seed) for seed in range(400)]
    masks = draw_dropout_masks(hops(batch.past, batch.queries, 2, 5), generators)
    for mask in masks:
        assert (mask == 0).float().mean() == pytest.approx(0.1, abs=0.003)
        assert mask.mean() == pytest.approx(1, abs=0.003)
    first, second = (mask.mT.flatten(1)[:, :200] == 0 for mask in masks)
    for left, right in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert (left & right).float().mean() == pytest.approx(0.01, abs=0.002)


def test_get_latest_messages_lists_each_node_of_the_latest_batch_once(task):
    for batch in task.iter_batches("train"):
        latest = batch.past.latest
        expected = torch.cat([latest.source, latest.target]).unique()
        assert get_latest_messages(batch.past).nodes.equal(expected)


def test_time_code_passes_gradcheck_for_learned_gaps():
    gaps = torch.linspace(-2, 3, 6, dtype=torch.float64).view(2, 3).requires_grad_()
    assert torch.autograd.gradcheck(TimeCode(log_gaps=False).double(), [gaps])
