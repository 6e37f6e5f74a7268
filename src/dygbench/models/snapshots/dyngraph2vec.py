"""dyngraph2vec (Goyal, Chhetri and Canedo, "dyngraph2vec: Capturing Network Dynamics using Dynamic
Graph Representation Learning", Knowledge-Based Systems, 2020)."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, leaky_relu, pad
from torch.utils.checkpoint import checkpoint

from dygbench.errors import ModelError
from dygbench.models.blocks.limits import require_at_least
from dygbench.models.blocks.row_autoencoder import (
    EDGE_THRESHOLD,
    build_dense_layers,
    check_node_count,
    compute_weighted_error,
)
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.gram import compute_gram

_NEGATIVE_SLOPE = 0.3
# With more rows, a step's activations are recomputed for the backward pass. AERNN's take about
# 100 KB a row, for each step of the window.
_MAX_STORED_ROWS = 1200


class Dyngraph2vec(nn.Module):
    """Predicts a node's next adjacency row from its last `lookback` rows. The score of (u, v) is
    entry v of u's prediction, and the loss is the squared error, with the weight `beta` on edges.

    `variant` "ae" encodes the concatenated rows with dense layers. "aernn" has a dense encoder for
    each lag, and two LSTM layers over their codes. With `dim` 128, the widths are the paper's.

    Departures: it is trained once, on all nodes of the training split, with the common optimizer
    and windows; `weight_decay` replaces the L1 and L2 penalties. The output is linear, so that the
    loss needs no (node, node) product. Edge weights are ignored. Unlike in its authors' code, no
    node is selected by its later degree, and each encoder reads its own lag.
    """

    label = "dyngraph2vec"
    kinds = ("snapshots",)
    extra_bytes = (0, 4e5)  # its first and last layers have weights for each node
    tasks = ("link",)
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4],
        "variant": ["ae", "aernn"],
        "dim": [128],
        "lookback": [2],
        "beta": [5],
    }
    encoded = False
    node_state = False
    row_mask: Tensor

    def __init__(
        self,
        nodes: int,
        training_nodes: Tensor | None,
        variant: str,
        dim: int,
        lookback: int,
        beta: float,
    ) -> None:
        super().__init__()
        check_node_count(self.label, nodes)
        require_at_least(self.label, 1, dim=dim, lookback=lookback)
        if variant not in _ENCODERS:
            raise ModelError(f"dyngraph2vec: `variant` must be ae or aernn, not {variant!r}.")
        self.beta = beta
        outer, inner = dim * 500 // 128, dim * 300 // 128
        # The weights of later nodes are and stay 0, so those nodes affect no other's score.
        known = torch.arange(nodes) if training_nodes is None else training_nodes
        self.register_buffer("row_mask", torch.zeros(nodes, 1).index_fill(0, known, 1))
        self.input_weights = nn.ParameterList(
            torch.zeros(nodes, outer).index_copy(
                0, known, nn.init.xavier_uniform_(torch.empty(len(known), outer))
            )
            for _ in range(lookback)
        )
        self.encoder = _ENCODERS[variant](lookback, outer, inner, dim)
        self.decoder = build_dense_layers(dim, inner, outer)
        self.output_weight = nn.Parameter(torch.zeros(nodes, outer + 1))  # the last is the bias

    def forward(
        self, x: Tensor, edge_index: Tensor, state: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        """The output layer's input. The state is the earlier adjacency matrices, oldest first."""
        num_nodes = len(self.row_mask)
        empty = torch.zeros(num_nodes, num_nodes, dtype=torch.bool, device=edge_index.device)
        current = empty.flatten().index_fill(0, edge_index[0] * num_nodes + edge_index[1], True)
        earlier = [empty] * (len(self.input_weights) - 1) if state is None else state
        lags = [*earlier, current.view(num_nodes, num_nodes)]
        if has_fused_kernel(self.row_mask):
            return self._embed_sparse_rows(lags), lags[1:]
        pairs = zip(lags, self.input_weights, strict=True)
        return self._embed_projections([a.to(w.dtype) @ w for a, w in pairs]), lags[1:]

    def score_pairs(self, source: Tensor, target_nodes: Tensor) -> Tensor:
        return self._predict_entries(source, target_nodes) - EDGE_THRESHOLD

    def compute_loss(self, embeddings: Tensor, next_edges: Tensor) -> Tensor:
        """The mean over steps and rows. |H W^T|^2 is the inner product of H^T H and W^T W."""
        num_steps, num_nodes, _ = embeddings.shape
        row_mask = self.row_mask.expand(num_steps, -1, -1)
        hidden, weight = (embeddings * row_mask).flatten(0, 1), self.output_weight
        square_sum = (compute_gram(hidden) * compute_gram(weight)).sum()
        step, source, target = next_edges.unbind()
        on_edges = self._predict_entries(hidden.index_select(0, step * num_nodes + source), target)
        error = compute_weighted_error(square_sum, on_edges, self.beta)
        return error / row_mask.sum()

    def _predict_entries(self, hidden: Tensor, columns: Tensor) -> Tensor:
        return (hidden * self.output_weight.index_select(0, columns)).sum(dim=1)

    def _embed_projections(self, projections: list[Tensor]) -> Tensor:
        """From each lag's rows times its input weights, (row, outer), to (row, outer + 1)."""
        return pad(self.decoder(self.encoder(projections)), (0, 1), value=1)

    def _embed_sparse_rows(self, lags: list[Tensor]) -> Tensor:
        """Computes the rows that have an edge in some lag, and one empty row for all others."""
        num_nodes = len(self.row_mask)
        edges = [np.divmod(np.flatnonzero(adjacency.numpy()), num_nodes) for adjacency in lags]
        rows = np.unique(np.concatenate([*(source for source, _ in edges), [num_nodes]]))
        projections = [
            embedding_bag(
                torch.tensor(target), weight, torch.tensor(source.searchsorted(rows)), mode="sum"
            )
            for (source, target), weight in zip(edges, self.input_weights, strict=True)
        ]
        index = np.full(num_nodes + 1, len(rows) - 1)
        index[rows] = np.arange(len(rows))
        embed: Any = self._embed_projections
        if len(rows) > _MAX_STORED_ROWS and torch.is_grad_enabled():
            embed = partial(checkpoint, embed, use_reentrant=False)
        return embed(projections).index_select(0, torch.tensor(index[:-1]))


class DenseEncoder(nn.Module):
    def __init__(self, lookback: int, outer: int, inner: int, dim: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outer))
        self.layers = build_dense_layers(outer, inner, dim)

    def forward(self, projections: list[Tensor]) -> Tensor:
        return self.layers(sum(projections, start=self.bias).relu())


class RecurrentEncoder(nn.Module):
    def __init__(self, lookback: int, outer: int, inner: int, dim: int) -> None:
        super().__init__()
        self.biases = nn.Parameter(torch.zeros(lookback, outer))
        self.lag_encoders = nn.ModuleList(
            build_dense_layers(outer, inner, dim, negative_slope=_NEGATIVE_SLOPE)
            for _ in range(lookback)
        )
        self.lstm = nn.Sequential(LSTMLayer(dim, outer), LSTMLayer(outer, dim))

    def forward(self, projections: list[Tensor]) -> Tensor:
        lags = zip(self.lag_encoders, projections, self.biases.unbind(), strict=True)
        codes = [encoder(leaky_relu(x + bias, _NEGATIVE_SLOPE)) for encoder, x, bias in lags]
        return self.lstm(codes)[-1]


class LSTMLayer(nn.Module):
    """A layer of `torch.nn.LSTM` from a zero state, without the product with that state."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.input = nn.Linear(input_width, 4 * width)
        self.recurrent = nn.Linear(width, 4 * width, bias=False)
        nn.init.xavier_uniform_(self.input.weight)

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = []
        cell = inputs[0].new_zeros(())
        for x in inputs:
            gates = self.input(x) + self.recurrent(outputs[-1]) if outputs else self.input(x)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            outputs.append(output_gate.sigmoid() * cell.tanh())
        return outputs


_ENCODERS = {"ae": DenseEncoder, "aernn": RecurrentEncoder}
