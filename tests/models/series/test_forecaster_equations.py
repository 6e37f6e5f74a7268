"""Graph WaveNet, STID and AGCRN against their equations, one sample at a time."""

import pytest
import torch
from helpers.model_cases import assert_equal_values_and_gradients, build_case, build_case_dataset
from helpers.sequence_cases import EYE, SequenceCase, apply_linear, invert_nonzero
from torch.nn import functional as F

from dygbench.checks.samples import NODES, SampleVariant, generate_sample
from dygbench.errors import ModelError
from dygbench.models.blocks.adaptive_graph import MAX_NODES
from dygbench.models.series.agcrn import AGCRN
from dygbench.models.series.graph_wavenet import GraphWaveNet


def assert_case_equals(case, predict_sample, lags):
    """`predict_sample` maps a window (lag, node, feature) to (node, output)."""
    first_step = case.task.data.metadata.parts["validation"][0]
    inputs = torch.tensor(case.task.data["inputs"]).double().mT
    actual = predict_validation(case.task, case.network)
    steps = range(first_step + 1, first_step + 1 + len(actual))
    expected = torch.stack([predict_sample(inputs[stop - lags : stop]) for stop in steps])
    assert_equal_values_and_gradients(actual, expected, case.model)


def predict_validation(task, network):
    """(step, node, output). The validation split is never shuffled."""
    outputs = [network(window, None)[0][0] for window in task.iter_batches("validation")]
    return torch.cat(outputs)[:, 0].mT


@pytest.mark.parametrize(("lags", "layers", "k"), [(12, 8, 3), (9, 3, 2), (1, 2, 3)])
def test_graph_wavenet_equals_dense_equations(tmp_path, lags, layers, k):
    case = SequenceCase(
        "graph_wavenet", "series", tmp_path, lags, dim=4, layers=layers, k=k, dropout=0.3
    )
    model, adjacency = case.model, case.build_adjacency().T  # (source, target), as in the paper
    supports = [a * invert_nonzero(a.sum(1, keepdim=True)) for a in (adjacency, adjacency.T)]
    supports.append((model.embeddings[0] @ model.embeddings[1].T).relu().softmax(dim=1))
    matrices = [EYE, *(s.T.matrix_power(power) for s in supports for power in range(1, k))]

    def predict_sample(x):
        x = apply_linear(model.input, F.pad(x, (0, 0, 0, 0, 13 - lags, 0)))
        skip = model.head[0].bias
        for depth, skip_weight in enumerate(model.head[0].weight.chunk(layers, dim=1)):
            convolution = model.temporal[depth].convolution
            kernel = convolution.weight.unflatten(1, (2, -1)).mT
            y = F.conv1d(x.permute(1, 2, 0), kernel, convolution.bias, dilation=1 + depth % 2)
            p, q = y.permute(2, 0, 1).chunk(2, dim=-1)
            y = p.tanh() * q.sigmoid()
            skip = skip + y[-1] @ skip_weight.T
            if depth < layers - 1:
                layer = model.spatial[depth]
                mixed = apply_linear(layer.linear, torch.cat([m @ y for m in matrices], dim=-1))
                x = F.layer_norm(x[-len(y) :] + mixed, [4], layer.norm.weight, layer.norm.bias)
        return apply_linear(model.head[4], apply_linear(model.head[2], skip.relu()).relu())

    assert_case_equals(case, predict_sample, lags)


@pytest.mark.parametrize(
    "clock", [(), ("time_of_day",), ("day_of_week",), ("day_of_week", "time_of_day")]
)
def test_stid_equals_its_equations(tmp_path, clock):
    raw = generate_sample("series", "node_regression", SampleVariant())
    dataset = build_case_dataset("series", lags=3, horizon=2, period=5, clock=clock)
    task, network = build_case("stid", raw, dataset, tmp_path, dim=4, layers=2, dropout=0.15)
    model, inputs = network.model.module, torch.tensor(task.data["inputs"]).double()

    def predict_node(step, node):
        parts = [apply_linear(model.input, inputs[step - 2 : step + 1, :, node].flatten())]
        parts.append(model.node_table[node])
        if "time_of_day" in clock:
            parts.append(model.slot_table[step % 5])
        if "day_of_week" in clock:
            parts.append(model.weekday_table[step // 5 % 7])
        h = torch.cat(parts)
        for block in model.blocks:
            h = h + apply_linear(block[3], apply_linear(block[0], h).relu())
        return apply_linear(model.head, h)

    steps = range(*task.data.metadata.parts["validation"])
    expected = torch.stack([predict_node(step, node) for step in steps for node in range(NODES)])
    actual = predict_validation(task, network).flatten(0, 1)
    assert_equal_values_and_gradients(actual, expected, model)


def test_agcrn_equals_dense_equations(tmp_path):
    case = SequenceCase("agcrn", "series", tmp_path, 4, dim=5, layers=2, units=3)
    model, table = case.model, case.model.embeddings
    supports = torch.stack([EYE, (table @ table.T).relu().softmax(dim=1)])

    def convolve_inputs(pool, *parts):
        x = torch.cat(parts, dim=1)
        return (
            torch.einsum("knm,mi,ne,ekio->no", supports, x, table, pool.weight) + table @ pool.bias
        )

    def predict_sample(inputs):
        for layer in model.layers:
            h, states = torch.zeros(NODES, 5).double(), []
            for x in inputs:
                r, z = convolve_inputs(layer.gates, x, h).sigmoid().chunk(2, dim=1)
                states.append(
                    h := z * h + (1 - z) * convolve_inputs(layer.candidate, x, r * h).tanh()
                )
            inputs = states
        return apply_linear(model.head, h)

    assert_case_equals(case, predict_sample, 4)


@pytest.mark.parametrize(
    ("model_class", "hyperparameters"),
    [(AGCRN, {"units": 2}), (GraphWaveNet, {"k": 2, "dropout": 0.0})],
)
def test_model_with_a_learned_graph_rejects_more_than_max_nodes(model_class, hyperparameters):
    with pytest.raises(ModelError, match="at most 10,000 nodes"):
        model_class(features=1, nodes=MAX_NODES + 1, outputs=1, dim=4, layers=2, **hyperparameters)
