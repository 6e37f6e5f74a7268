"""NeurTW (Jin, Li and Pan, "Neural Temporal Walks: Motif-Aware Representation Learning on
Continuous-Time Dynamic Graphs", NeurIPS 2022)."""

from functools import partial

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo, TemporalNeighbors
from dygbench.models.blocks.dropout import Dropout
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.ode import GRUODE
from dygbench.models.blocks.stream.perceptron import apply_layer, build_mlp
from dygbench.models.blocks.stream.softmax import apply_masked_softmax
from dygbench.models.blocks.stream.unique import (
    find_unique_nodes,
    find_unique_rows,
    score_unique_pairs,
)
from dygbench.models.blocks.stream.validation import require_count, require_positive
from dygbench.models.blocks.stream.walks import (
    SampledWalks,
    compute_recency_weights,
    count_positions,
    draw_quantiles,
    sample_walks,
)
from dygbench.ops.dense import DenseLinear
from dygbench.ops.row_padding import apply_rowwise

DROPOUT = 0.1
CHUNK_ELEMENTS = 1 << 22  # in the walk encodings of one chunk of pairs


class NeurTW(nn.Module):
    """Walks lead back in time from each endpoint of a pair, and are anonymized as in CAW. Along a
    walk, a GRU reads each node, and an ODE evolves its state for log10(1 + gap) + 0.01 between two
    nodes. One such encoder reads the identities and the features, another only the identities. An
    MLP scores the two endpoints' mean encodings.

    A step picks an event with the mean of two distributions: one proportional to exp(-rate x age),
    where the rate is `forgetting` over the training split's duration, and one proportional to
    exp(-`degree_bias` / (d + 0.01)), where d counts the other endpoint's earlier events.

    Departures: the source is encoded for each candidate; its authors' code reuses the true target's
    encoding, which leaks the answer. Nodes are matched by id, and a dead end keeps its state. The
    third distribution, which favors events that were not yet picked, is left out. As in our CAW, a
    step picks among the latest `neighbors` events, walks begin at the batch's start, all nodes
    share their random numbers, and counts are divided by `walks`.
    """

    label = "NeurTW"
    kinds = ("events",)
    extra_bytes = (2e8,)
    tasks = ("link",)
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [0.0],
        "dim": [16],
        "walks": [16],
        "hops": [1],
        "neighbors": [32],
        "forgetting": [38],
        "degree_bias": [1],
        "solver_steps": [4],
    }
    training_defaults = {"loss": "sigmoid_softmax", "num_negatives": 9, "temperature": 0.05}

    def __init__(
        self,
        stream: StreamInfo,
        dim: int,
        walks: int,
        hops: int,
        neighbors: int,
        forgetting: float,
        degree_bias: float,
        solver_steps: int,
    ) -> None:
        super().__init__()
        require_positive("degree_bias", degree_bias, allow_zero=True)
        require_count("solver_steps", solver_steps)
        self.num_nodes, self.dim = stream.nodes, dim
        self.walks, self.hops, self.neighbors = walks, hops, neighbors
        self.rate, self.degree_bias = forgetting / (stream.training_duration or 1), degree_bias
        self.identity = build_mlp(hops + 1, dim, dim)
        self.feature_cell = nn.GRUCell(stream.node_features + stream.edge_features + dim, dim)
        self.identity_cell = nn.GRUCell(dim, dim)
        self.ode = GRUODE(2, dim, solver_steps)
        self.walk_encoding = nn.Sequential(DenseLinear(2 * dim, dim), nn.ReLU())
        self.dropout = Dropout(DROPOUT)
        self.output = nn.Sequential(DenseLinear(dim, dim), nn.ReLU())
        self.score = build_mlp(2 * dim, dim, 1)
        width = dim + stream.edge_features // 8
        self.pair_chunk_size = max(CHUNK_ELEMENTS // (2 * walks * (hops + 1) * width), 1)

    def forward(self, state: None, past: Past, queries: Queries) -> Tensor:
        quantiles = draw_quantiles(self.hops, self.walks, queries.sources.device)

        def score_chunk(pairs: Tensor) -> Tensor:
            starts, endpoints = find_unique_nodes(pairs, self.num_nodes)
            states, index = self._encode_walks(
                past, self.sample_walks(past, starts, quantiles), endpoints
            )
            encodings = gather_rows(apply_rowwise(self.walk_encoding, states.flatten(1)), index)
            means = self.dropout(encodings).mean(dim=2)  # (pair, endpoint, dim)
            return torch.as_tensor(self.score(self.output(means).flatten(1)))

        return score_unique_pairs(score_chunk, queries, self.pair_chunk_size)

    def sample_walks(self, past: Past, starts: Tensor, quantiles: Tensor) -> SampledWalks:
        """Sample `walks` walks from each of the nodes `starts` (start,)."""
        compute_weights = partial(self._compute_step_weights, past)
        return sample_walks(past, starts, quantiles, self.neighbors, compute_weights)

    def _compute_step_weights(self, past: Past, neighbors: TemporalNeighbors) -> Tensor:
        recency = compute_recency_weights(past, neighbors, self.rate) * neighbors.real
        degrees = past.degrees(neighbors.nodes, before=neighbors.events).float()
        by_degree = apply_masked_softmax(-self.degree_bias / (degrees + 0.01), neighbors.real)
        # The newest event has the weight 1, so the clamp acts only on a dead end.
        return recency / recency.sum(dim=-1, keepdim=True).clamp(min=1) + by_degree

    def _encode_walks(
        self, past: Past, walks: SampledWalks, endpoints: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Final states (state, encoder, dim), and their index (pair, endpoint, walk).

        A state depends on the pair only through the counts in the opposite endpoint's walks, most
        of which are zero. So the walks of all pairs form a prefix tree, which is evaluated once.

        Args:
            endpoints: (pair, 2) indices into the starts of `walks`.
        """
        dtype, num_positions = past.node_features.dtype, self.hops + 1
        times = torch.where(walks.events >= 0, past.times(walks.events), past.now)
        gaps = past.elapsed(times[..., :-1], times[..., 1:]).clamp(min=0)
        durations = ((1 + gaps).log10() + 0.01).to(dtype).flatten(0, 1)
        own_counts = count_positions(walks.nodes, walks.nodes, dtype).flatten(0, 1)
        opposite_counts = count_positions(
            walks.nodes[endpoints], walks.nodes[endpoints.flip(1)], dtype
        ).flatten(0, 2)
        nodes, events = (field.flatten(0, 1) for field in walks)
        # One entry per (pair, endpoint, walk): its row in `nodes`, and its state's row in `h`.
        all_walks = torch.arange(self.walks, device=endpoints.device)
        walk_rows = (endpoints[..., None] * self.walks + all_walks).flatten()
        h, state_rows = durations.new_zeros(len(walks.nodes), 2, self.dim), walk_rows // self.walks

        for position in range(num_positions):
            if position:
                rows, groups = find_unique_rows(state_rows, events[walk_rows, position] + 1)
                h, state_rows = gather_rows(h, state_rows[rows]), groups
                is_real = events[walk_rows[rows], position] >= 0
                h = self.ode(h, durations[walk_rows[rows], position - 1] * is_real)
            counts = opposite_counts[:, position]
            rows, groups = find_unique_rows(state_rows, *counts.long().unbind(1))
            h, state_rows, sampled = gather_rows(h, state_rows[rows]), groups, walk_rows[rows]
            both_counts = torch.stack([own_counts[sampled, position], counts[rows]], dim=1)
            identities = apply_rowwise(self.identity, both_counts / self.walks).sum(dim=1)
            node_ids = nodes[sampled, position]
            features = past.node_features[node_ids], past.features(events[sampled, position])
            stepped = [
                _apply_gru(self.feature_cell, [*features, identities], h[:, 0]),
                _apply_gru(self.identity_cell, [identities], h[:, 1]),
            ]
            h = torch.stack(stepped, dim=1).where(node_ids[:, None, None] >= 0, h)
        return h, state_rows.view(*endpoints.shape, self.walks)


def _apply_gru(cell: nn.GRUCell, inputs: list[Tensor], h: Tensor) -> Tensor:
    """`cell([inputs], h)`, in operators that `torch.func.vmap` supports on a GPU."""
    widths = [2 * cell.hidden_size, cell.hidden_size]
    input_gates, input_term = apply_layer(inputs, cell.weight_ih, cell.bias_ih).split(widths, dim=1)
    state_gates, state_term = apply_layer([h], cell.weight_hh, cell.bias_hh).split(widths, dim=1)
    reset_gate, update_gate = (input_gates + state_gates).sigmoid_().chunk(2, dim=1)
    return torch.lerp(torch.addcmul(input_term, reset_gate, state_term).tanh_(), h, update_gate)
