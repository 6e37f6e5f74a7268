"""STGCN, ASTGCN and SGP against their equations with dense matrices."""

import pytest
import torch
from helpers.model_cases import assert_equal_values_and_gradients
from helpers.sequence_cases import (
    EYE,
    NUM_STEPS,
    SequenceCase,
    apply_linear,
    build_chebyshev_terms,
    invert_nonzero,
)
from torch.nn import functional as F

from dygbench.checks.samples import NODES
from dygbench.errors import ModelError
from dygbench.models.series.astgcn import ASTGCN, MAX_NODES


@pytest.mark.parametrize(("lags", "k"), [(12, 3), (6, 2), (1, 1)])
def test_stgcn_equals_one_network_per_sample(tmp_path, lags, k):
    case = SequenceCase("stgcn", "series", tmp_path, lags, dim=6, k=k)

    def convolve_gated(layer, x):
        weight = layer.convolution.weight.unflatten(1, (layer.kernel, -1)).mT
        p, q = (
            F.conv1d(x.permute(1, 2, 0), weight, layer.convolution.bias)
            .permute(2, 0, 1)
            .chunk(2, -1)
        )
        return (p + F.pad(x[layer.kernel - 1 :], (0, 6 - x.shape[-1]))) * q.sigmoid()

    def embed_sample(x):
        for block in case.model.blocks:
            x = apply_linear(block.narrow, convolve_gated(block.first, x))
            pairs = zip(
                build_chebyshev_terms(case.build_adjacency(), k),
                block.spatial.weight.chunk(k, 1),
                strict=True,
            )
            x = x + block.spatial.bias + sum(term @ x @ theta.T for term, theta in pairs)
            x = convolve_gated(block.second, x.relu())
            x = F.layer_norm(x, (NODES, 6), block.norm.weight, block.norm.bias)
        [x] = convolve_gated(case.model.output, x)
        return x

    expected = torch.stack(
        [embed_sample(case.read_window(step, lags)) for step in range(NUM_STEPS)]
    )
    assert_equal_values_and_gradients(case.compute_embeddings(), expected, case.model)


def test_astgcn_equals_dense_equations(tmp_path):
    case = SequenceCase("astgcn", "series", tmp_path, 5, dim=4, k=3)

    def compute_attention(layer, x):
        """Among the first axis of x (size, feature, other); each column sums to 1."""
        product = ((x @ layer.query) @ layer.bilinear) @ torch.einsum("f,sfo->os", layer.key, x)
        return (layer.mixing @ (product + layer.bias.T).sigmoid()).softmax(dim=0)

    def embed_sample(x):
        x = x.permute(1, 2, 0)  # (node, feature, lag), as in the paper
        for block in case.model.blocks:
            s = compute_attention(
                block.spatial, x @ compute_attention(block.temporal, x.permute(2, 1, 0))
            )
            pairs = zip(
                build_chebyshev_terms(case.build_adjacency(), 3),
                block.theta.weight.chunk(3, 1),
                strict=True,
            )
            h = sum(torch.einsum("ts,sfl,df->tdl", term * s.T, x, theta) for term, theta in pairs)
            kernel = block.convolution.weight.unflatten(0, (3, -1)).permute(1, 2, 0)
            h = F.conv1d((h + block.theta.bias[:, None]).relu(), kernel, padding=1)
            x = block.norm((h.mT + apply_linear(block.residual, x.mT)).relu()).mT
        return apply_linear(case.model.output, x.mT.flatten(1))

    expected = torch.stack([embed_sample(case.read_window(step, 5)) for step in range(NUM_STEPS)])
    assert_equal_values_and_gradients(case.compute_embeddings(), expected, case.model)


def test_astgcn_rejects_more_than_max_nodes():
    with pytest.raises(ModelError, match="at most 2,000 nodes"):
        ASTGCN(features=1, nodes=MAX_NODES + 1, lags=12, dim=4, k=2)


@pytest.mark.parametrize("kind", ["series", "snapshots"])
def test_sgp_equals_dense_equations(tmp_path, kind):
    case = SequenceCase(
        "sgp", kind, tmp_path, dim=5, units=4, layers=2, k=3, leakage=0.8, sigma=0.7
    )
    decoder, states, expected = (
        case.network.decoder.module,
        [torch.zeros(NODES, 4).double()] * 2,
        [],
    )
    for step, x in enumerate(case.x):
        for depth, (layer, leakage) in enumerate(zip(case.model.layers, (0.8, 0.7), strict=True)):
            candidate = (x @ layer.input + states[depth] @ layer.recurrent + layer.bias).tanh()
            x = states[depth] = (1 - leakage) * states[depth] + leakage * candidate
        walks = [
            a * invert_nonzero(a.sum(0))
            for a in (case.build_adjacency(step), case.build_adjacency(step).T)
        ]
        matrices = [EYE, *(w.matrix_power(p) for w in walks for p in (1, 2)), EYE * 0 + 1 / NODES]
        h = torch.cat([matrix @ state for matrix in matrices for state in states], dim=1)
        z = F.silu(h @ torch.block_diag(*decoder.grouped).T + decoder.bias.flatten())
        expected.append(F.silu(apply_linear(decoder.hidden, z) + decoder.position.T))
    assert_equal_values_and_gradients(case.compute_embeddings(), torch.stack(expected), decoder)
    for layer in case.model.layers:
        assert torch.linalg.eigvals(layer.recurrent).abs().max() == pytest.approx(0.7, rel=1e-5)
