"""The fused attention kernel's backward pass."""

import pytest
import torch
from helpers.event_data import MODELS, build_event_task, make_random_events, prepare_event_data

from dygbench.loaders.neighbor_sampling import sample_subgraph
from dygbench.ops.attention import MAX_NARROW_WIDTH, AttentionParameters, apply_fused_attention


@pytest.mark.parametrize("input_width", [3, MAX_NARROW_WIDTH + 1])
def test_apply_fused_attention_passes_gradcheck_under_dropout(tmp_path, input_width):
    data = prepare_event_data(tmp_path, make_random_events(nodes=90))
    *_, batch = build_event_task(data, MODELS["tgn"], dtype=torch.float64).iter_batches("train")
    subgraph = sample_subgraph(batch.past, batch.queries, 1, 5)
    [block], num_trials = subgraph.blocks, 3
    torch.manual_seed(0)
    ones = subgraph.ages.new_ones(num_trials, 2, *block.valid_mask.shape)
    dropout_mask = torch.nn.functional.dropout(ones, 0.3)
    linear, projection = [(6, input_width), (6,)], (2, 3, input_width + 4)
    shapes = [(len(subgraph.nodes), input_width), (*subgraph.ages.shape, 2)]
    shapes += [*linear, projection, projection, *linear]
    inputs = [(torch.randn(num_trials, *shape).double() / 3).requires_grad_() for shape in shapes]

    def apply_attention(h, time_codes, *tensors):
        parameters = AttentionParameters(*tensors)
        return apply_fused_attention(
            h, subgraph.features, time_codes, block.kernel_index, dropout_mask, parameters
        )

    assert torch.autograd.gradcheck(apply_attention, inputs, fast_mode=True)
