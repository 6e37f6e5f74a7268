from contextlib import nullcontext

import pytest
import torch
from torch import nn

from dygbench.models.blocks import heads
from dygbench.models.blocks.mlp import StackedMLP
from dygbench.ops.dispatch import disable_fused_kernels

NUM_STEPS, NUM_TRIALS, DIM, NUM_NODES = 3, 2, 4, 9


def stack_random_trials(module):
    for name, value in list(module.named_parameters()):
        setattr(module, name, nn.Parameter(torch.randn(NUM_TRIALS, *value.shape[1:]).double()))
    return module


def assert_equal_with_gradients(actual, expected, inputs):
    torch.testing.assert_close(actual, expected)
    weights = torch.randn_like(expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, weights) for y in (actual, expected))
    )


@pytest.mark.parametrize("embedded_trials", [1, NUM_TRIALS])
@pytest.mark.parametrize("num_pairs", [0, 1, 50])
@pytest.mark.parametrize("rectifies", [False, True])
@pytest.mark.parametrize("context", [nullcontext, disable_fused_kernels])
def test_mlp_pair_score_equals_formula(monkeypatch, embedded_trials, num_pairs, rectifies, context):
    monkeypatch.setattr("dygbench.ops.pairs.ELEMENTS_PER_CHUNK", 120)  # seven pairs
    monkeypatch.setattr("dygbench.ops.pairs.ROWS_PER_BLOCK", 2 * NUM_NODES)
    torch.manual_seed(0)
    head = stack_random_trials(heads.MLPPairScore(DIM, rectifies))
    embeddings = torch.randn(NUM_STEPS, embedded_trials, DIM, NUM_NODES).double().requires_grad_()
    # No pair reads the last two nodes.
    step = torch.randint(NUM_STEPS, (num_pairs,))
    source, target = step * NUM_NODES + torch.randint(NUM_NODES - 2, (2, num_pairs))

    rows = (embeddings.relu() if rectifies else embeddings).permute(1, 0, 3, 2).flatten(1, 2)
    a, b = head.weight.chunk(2, dim=1)
    hidden = (rows[:, source] @ a.mT + rows[:, target] @ b.mT + head.bias[:, None]).relu()
    expected = (hidden * head.output[:, None]).sum(2) + head.output_bias
    pairs = heads.PairIndex(source, target)
    with context():
        actual = head.score_embeddings(embeddings, pairs)
        with torch.no_grad():
            torch.testing.assert_close(head.score_embeddings(embeddings, pairs), expected)
            torch.testing.assert_close(head(head.project_embeddings(embeddings), pairs), expected)

    assert_equal_with_gradients(actual, expected, [embeddings, *head.parameters()])


@pytest.mark.parametrize("input_trials", [1, NUM_TRIALS])
@pytest.mark.parametrize("num_outputs", [1, 3])
@pytest.mark.parametrize("rectifies", [False, True])
@pytest.mark.parametrize("steps_per_chunk", [0.5, 2])
def test_mlp_kernel_equals_formula(
    monkeypatch, input_trials, num_outputs, rectifies, steps_per_chunk
):
    chunk_size = int(steps_per_chunk * NUM_TRIALS * 6 * NUM_NODES)
    monkeypatch.setattr("dygbench.ops.mlp.ELEMENTS_PER_CHUNK", chunk_size)
    torch.manual_seed(0)
    mlp = StackedMLP(DIM, 6, num_outputs, rectifies_input=rectifies)
    first, second = map(stack_random_trials, mlp.layers)
    x = torch.randn(5, input_trials, DIM, NUM_NODES).double().requires_grad_()

    hidden = (first.weight @ (x.relu() if rectifies else x) + first.bias).relu()
    actual = mlp(x)

    assert actual.grad_fn.name() == "_MLPBackward"
    assert_equal_with_gradients(
        actual, second.weight @ hidden + second.bias, [x, *mlp.parameters()]
    )
