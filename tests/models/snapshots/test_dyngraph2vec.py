from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch
from helpers.model_cases import assert_equal_values_and_gradients
from torch import nn
from torch.nn.functional import leaky_relu

from dygbench.models.snapshots import dyngraph2vec
from dygbench.models.snapshots.dyngraph2vec import Dyngraph2vec
from dygbench.ops.dispatch import disable_fused_kernels

NODE_COUNT, STEP_COUNT, BETA = 9, 5, 3


def apply_layers(layers, h, slope=0.0):
    for layer in layers[::2]:
        h = leaky_relu(h @ layer.weight.T + layer.bias, slope)
    return h


def apply_torch_lstm(layer, x):
    """`x` is (lag, row, width)."""
    weights = {
        "weight_ih_l0": layer.input.weight,
        "bias_ih_l0": layer.input.bias,
        "weight_hh_l0": layer.recurrent.weight,
        "bias_hh_l0": torch.zeros_like(layer.input.bias),
    }
    lstm = nn.LSTM(x.shape[2], layer.recurrent.in_features).double()
    return torch.func.functional_call(lstm, weights, x)[0]


def predict_dense_rows(model, variant, lags):
    encoder = model.encoder
    if variant == "ae":
        h = torch.cat([*lags], dim=1) @ torch.cat([*model.input_weights]) + encoder.bias
        code = apply_layers(encoder.layers, h.relu())
    else:
        first = leaky_relu(
            lags @ torch.stack([*model.input_weights]) + encoder.biases[:, None], 0.3
        )
        codes = [apply_layers(*pair, 0.3) for pair in zip(encoder.lag_encoders, first, strict=True)]
        code = apply_torch_lstm(
            encoder.lstm[1], apply_torch_lstm(encoder.lstm[0], torch.stack(codes))
        )[-1]
    return (
        apply_layers(model.decoder, code) @ model.output_weight[:, :-1].T
        + model.output_weight[:, -1]
    )


def recompute_activations():
    return patch.object(dyngraph2vec, "_MAX_STORED_ROWS", 0)


@pytest.mark.parametrize("context", [nullcontext, disable_fused_kernels, recompute_activations])
@pytest.mark.parametrize(("variant", "lookback"), [("ae", 1), ("ae", 2), ("aernn", 3)])
def test_scores_and_loss_equal_the_dense_formulas(variant, lookback, context):
    torch.manual_seed(0)
    training_nodes = torch.tensor([0, 1, 2, 4, 5, 6, 8])
    model = Dyngraph2vec(NODE_COUNT, training_nodes, variant, 4, lookback, BETA).double()
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    graphs = (torch.rand(STEP_COUNT + 1, NODE_COUNT, NODE_COUNT) < 0.12).double()
    graphs[2] = graphs[:, [3, 7]] = 0
    padded = torch.cat([graphs.new_zeros(lookback - 1, NODE_COUNT, NODE_COUNT), graphs])
    rows = torch.stack(
        [predict_dense_rows(model, variant, padded[t : t + lookback]) for t in range(STEP_COUNT)]
    )
    errors = ((rows - graphs[1:]) * (1 + (BETA - 1) * graphs[1:])).square().sum(dim=2)
    expected = torch.cat([rows.flatten() - 0.5, errors[:, training_nodes].mean()[None]])

    state, embeddings = None, []
    with context():
        for graph in graphs[:-1]:
            output, state = model(None, graph.nonzero().T, state)
            embeddings.append(output)
        sources = torch.cat(embeddings).repeat_interleave(NODE_COUNT, dim=0)
        scores = model.score_pairs(sources, torch.arange(len(sources)) % NODE_COUNT)
        loss = model.compute_loss(torch.stack(embeddings), graphs[1:].nonzero().T)
    assert_equal_values_and_gradients(torch.cat([scores, loss[None]]), expected, model)
