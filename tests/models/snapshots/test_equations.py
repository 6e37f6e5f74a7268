"""MPNN-LSTM and ROLAND against their equations with dense matrices."""

import pytest
import torch
from helpers.model_cases import assert_equal_values_and_gradients
from helpers.sequence_cases import (
    NUM_STEPS,
    SequenceCase,
    apply_linear,
    build_gcn_matrix,
)

from dygbench.checks.samples import NODES


def compute_gates(cell, x, h, num_gates):
    weights = (
        term_weights()[0, :, 0].chunk(num_gates) for term_weights in (cell.input, cell.state)
    )
    parts = zip(*weights, cell.bias.flatten().chunk(num_gates), strict=True)
    return [x @ w.T + h @ u.T + b for w, u, b in parts]


@pytest.mark.parametrize("training", [False, True])
def test_mpnn_lstm_equals_dense_equations(tmp_path, training):
    case = SequenceCase("mpnn_lstm", "snapshots", tmp_path, dim=4, dropout=0.0)
    case.network.train(training)
    h, layers = case.x, []
    for layer in case.model.layers:
        h = torch.stack(
            [
                apply_linear(layer.linear, build_gcn_matrix(case.build_adjacency(t)) @ h[t])
                for t in range(NUM_STEPS)
            ]
        )
        windows = h.relu().unflatten(0, (3, 5))
        variance, mean = torch.var_mean(windows, (1, 2), correction=0, keepdim=True)
        variance, mean = (variance, mean) if training else (1, 0)
        h = ((windows - mean) / (variance + 1e-5) ** 0.5).flatten(0, 1)
        layers.append(h := h * layer.norm.weight + layer.norm.bias)
    inputs, outputs = torch.cat(layers, dim=-1), []
    for lstm in case.model.lstms:
        h = c = torch.zeros(NODES, 4).double()
        states = []
        for x in inputs:
            i, f, o, g = compute_gates(lstm, x, h, 4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            states.append(h := o.sigmoid() * c.tanh())
        outputs.append(inputs := torch.stack(states))
    assert_equal_values_and_gradients(
        case.compute_embeddings(), torch.cat([*outputs, case.x], dim=-1), case.model
    )


def test_roland_equals_dense_equations(tmp_path):
    case = SequenceCase("roland", "snapshots", tmp_path, dim=4, layers=2)
    states, expected = [torch.zeros(NODES, 4).double()] * 2, []
    for step, x in enumerate(case.x):
        for depth, layer in enumerate(case.model.layers):
            skip = x @ layer.skip.weight[0].T + layer.skip.bias.flatten()
            x, h = (
                (
                    build_gcn_matrix(case.build_adjacency(step)) @ x @ layer.weight[0].T + skip
                ).relu(),
                states[depth],
            )
            z, r, _ = map(torch.sigmoid, compute_gates(layer.gru, x, h, 3))
            x = states[depth] = z * h + (1 - z) * compute_gates(layer.gru, x, r * h, 3)[2].tanh()
        expected.append(x)
    assert_equal_values_and_gradients(case.compute_embeddings(), torch.stack(expected), case.model)
