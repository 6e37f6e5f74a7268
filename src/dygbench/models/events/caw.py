"""CAW (Wang, Chang, Liu, Leskovec and Li, "Inductive Representation Learning in Temporal Networks
via Causal Anonymous Walks", ICLR 2021), Eq. 33."""

from functools import partial

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.pairs import score_pairs
from dygbench.models.blocks.stream.perceptron import build_mlp
from dygbench.models.blocks.stream.time_code import TimeCode
from dygbench.models.blocks.stream.walks import (
    SampledWalks,
    compute_recency_weights,
    count_positions,
    draw_quantiles,
    sample_walks,
)
from dygbench.ops.dense import DenseLinear
from dygbench.ops.dispatch import has_fused_kernel


class CAW(nn.Module):
    """`walks` walks of `hops` events lead back in time from each endpoint of a pair. A node on them
    is identified only by its count at each position of either endpoint's walks. An LSTM encodes
    each walk, and an MLP scores the two endpoints' mean encodings.

    A step picks an event with a probability proportional to exp(-rate x its age), where the rate
    is `forgetting` over the training split's duration.

    Departures: a step picks among the latest `neighbors` events; under `history: batch`, walks
    begin at the batch's start, so a node is sampled once per batch; all nodes share their random
    numbers, so that no score depends on the other queries; the LSTM is unidirectional; counts are
    divided by `walks`. Of the paper's two ways to pool walks, it has the mean, and not
    self-attention before the mean.
    """

    label = "CAW"
    kinds = ("events",)
    tasks = ("link",)
    query_history = True
    pair_chunk_size = 128  # a chunk's activations fit in the cache
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4],
        "dim": [32],
        "walks": [16],
        "hops": [1, 2],
        "neighbors": [32],
        "forgetting": [10],
    }

    def __init__(
        self, stream: StreamInfo, dim: int, walks: int, hops: int, neighbors: int, forgetting: float
    ) -> None:
        super().__init__()
        self.walks, self.hops, self.neighbors = walks, hops, neighbors
        self.rate = forgetting / (stream.training_duration or 1)
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        self.counts = DenseLinear(hops + 1, dim)
        self.identity = DenseLinear(dim, dim, bias=False)
        self.step = DenseLinear(
            self.time_code.width + stream.edge_features + stream.node_features, dim
        )
        self.lstm = nn.LSTM(dim, dim)
        self.score = build_mlp(2 * dim, dim, 1)

    def forward(self, state: None, past: Past, queries: Queries) -> Tensor:
        points = queries.points
        nodes, events = self.sample_walks(past, points.nodes, points.before)
        times = past.times(events)
        times[..., 0] = points.times[:, None]
        gaps = past.gap(torch.cat([times[..., :1], times[..., :-1]], dim=-1), times)
        features = [self.time_code(gaps), past.features(events), past.node_features[nodes]]
        # These terms depend only on the walk's start, so all pairs share them.
        x_self = self._encode_counts(nodes, nodes) + self.step(torch.cat(features, dim=-1))
        last_positions = (nodes >= 0).sum(dim=-1) - 1

        def score_chunk(endpoints: Tensor) -> Tensor:
            x_opposite = self._encode_counts(nodes[endpoints], nodes[endpoints.flip(1)])
            x = (gather_rows(x_self, endpoints) + x_opposite).flatten(0, 2)  # (walk, position, dim)
            states = _apply_lstm(self.lstm, x.transpose(0, 1)).flatten(0, 1)
            walk_index = torch.arange(len(x), device=x.device)
            final = gather_rows(states, last_positions[endpoints].flatten() * len(x) + walk_index)
            means = final.view(len(endpoints), 2, self.walks, -1).mean(dim=2)
            return torch.as_tensor(self.score(means.flatten(1)))

        return score_pairs(score_chunk, queries, self.pair_chunk_size)

    def sample_walks(
        self, past: Past, starts: Tensor, before: Tensor | None = None
    ) -> SampledWalks:
        """Sample `walks` walks from each of the nodes `starts` (start,)."""
        quantiles = draw_quantiles(self.hops, self.walks, starts.device)
        compute_weights = partial(compute_recency_weights, past, rate=self.rate)
        return sample_walks(past, starts, quantiles, self.neighbors, compute_weights, before)

    def _encode_counts(self, nodes: Tensor, walks: Tensor) -> Tensor:
        """MLP(g(w, S)): g counts each node w of `nodes` at each position of the `walks` S."""
        frequencies = count_positions(nodes, walks, self.counts.weight.dtype) / self.walks
        return torch.as_tensor(self.identity(self.counts(frequencies).relu()))


def _apply_lstm(lstm: nn.LSTM, x: Tensor) -> Tensor:
    """The hidden states, (position, walk, dim). `torch.func.vmap` does not support `nn.LSTM`."""
    if has_fused_kernel(x):
        return torch.as_tensor(lstm(x)[0])
    input_weight, state_weight, input_bias, state_bias = lstm.parameters()
    cell, states = x.new_zeros(()), list[Tensor]()
    for gates in nn.functional.linear(x, input_weight, input_bias + state_bias):
        if states:
            gates = gates + states[-1] @ state_weight.T
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        states.append(output_gate.sigmoid() * cell.tanh())
    return torch.stack(states)
