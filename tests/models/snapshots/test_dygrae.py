"""DyGrAE against PyG's `GatedGraphConv` and torch's `LSTMCell`."""

import pytest
import torch
from helpers.model_cases import assert_equal_values_and_gradients
from helpers.sequence_cases import SequenceCase
from torch.func import functional_call
from torch_geometric.nn import GatedGraphConv


@pytest.mark.parametrize(
    ("dim", "layers"), [(4, 2), (2, 1), (1, 3)], ids=["padded", "equal", "projected"]
)
def test_dygrae_equals_gated_graph_conv_and_lstm_cell(tmp_path, dim, layers):
    case = SequenceCase("dygrae", "snapshots", tmp_path, dim=dim, layers=layers)
    model, raw, x = case.model, case.raw, case.x
    if dim < x.shape[2]:
        x = x @ model.input.weight[0].T + model.input.bias.flatten()
    convolution = model.convolution
    convolution_weights = {"weight": convolution.message_weights[0].mT}
    for name, gates in (("ih", convolution.input_gates), ("hh", convolution.state_gates)):
        convolution_weights[f"rnn.weight_{name}"] = gates.weight[0]
        convolution_weights[f"rnn.bias_{name}"] = gates.bias.flatten()

    def reorder_gates(values):
        i, f, o, c = values.chunk(4)
        return torch.cat([i, f, c, o])

    lstm_weights = {
        "weight_ih": reorder_gates(model.lstm.input()[0, :, 0]),
        "weight_hh": reorder_gates(model.lstm.state()[0, :, 0]),
        "bias_ih": reorder_gates(model.lstm.bias.flatten()),
        "bias_hh": torch.zeros(4 * dim).double(),
    }
    layer, cell = GatedGraphConv(dim, layers), torch.nn.LSTMCell(dim, dim)
    state, expected = None, []
    for step, features in enumerate(x):
        span = slice(*raw.offsets[step : step + 2])
        edge_index = torch.stack([torch.tensor(ends[span]) for ends in (raw.source, raw.target)])
        inputs = features, edge_index.long(), torch.tensor(raw.weight[span]).double()
        h = functional_call(layer, convolution_weights, inputs)
        state = functional_call(cell, lstm_weights, (h, state))
        expected.append(state[0])
    assert_equal_values_and_gradients(case.compute_embeddings(), torch.stack(expected), model)
