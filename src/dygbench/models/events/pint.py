"""PINT (Souza, Mesquita, Kaski and Garg, "Provably Expressive Temporal Graph Networks", NeurIPS
2022), Eq. 34."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.memory import GRUMemory, MemoryState, append_node_features
from dygbench.models.blocks.stream.messages import get_latest_messages
from dygbench.models.blocks.stream.perceptron import build_mlp
from dygbench.models.blocks.stream.unique import find_unique_nodes, score_unique_pairs
from dygbench.models.blocks.stream.walk_counts import (
    MAX_LENGTH,
    WalkCounts,
    create_walk_counts,
    read_walk_fractions,
    require_few_nodes,
    update_walk_counts,
)
from dygbench.ops.dense import DenseLinear, apply_dense

POSITION_WIDTH = 2 * (1 + MAX_LENGTH)
CHUNK_ELEMENTS = 1 << 20  # in the hidden messages of one chunk of pairs


class PINTState(NamedTuple):
    memory: MemoryState
    counts: WalkCounts


class InjectiveLayer(nn.Module):
    """m_i = sum_j w_ij MLP([h_j, e_ij, p_j]), then h_i = MLP([m_i, h_i, p_i])."""

    def __init__(self, input_width: int, edge_width: int, dim: int) -> None:
        super().__init__()
        # The first MLP's input layer is split, because only p_j always depends on the pair.
        self.from_neighbor = DenseLinear(input_width + edge_width, dim)
        self.from_position = DenseLinear(POSITION_WIDTH, dim, bias=False)
        self.message = DenseLinear(dim, dim)
        self.combine = build_mlp(dim + input_width + POSITION_WIDTH, dim, dim)

    def forward(self, h: Tensor, terms: Tensor, weights: Tensor, positions: Tensor) -> Tensor:
        """The new h, (tree, parent, dim), of the first nodes of trees in breadth-first order.

        Args:
            h: (tree, parent, input_width).
            terms: (tree, child, dim): `from_neighbor` of each child, times its weight.
            weights: (tree, parent, neighbor). The children of a parent are consecutive.
            positions: (tree, at least 1 + child, POSITION_WIDTH), starting with the root.
        """
        # The weights are non-negative, so they commute with the ReLU; the sum, with `message`.
        child_positions = positions[:, 1 : 1 + terms.shape[1]] * weights.flatten(1)[..., None]
        hidden = torch.addmm(
            terms.flatten(0, 1), child_positions.flatten(0, 1), self.from_position.weight.T
        )
        pooled = hidden.relu_().view(*weights.shape, -1).sum(dim=2)
        messages = apply_dense(pooled, self.message.weight)
        messages = torch.addcmul(messages, weights.sum(dim=2, keepdim=True), self.message.bias)
        inputs = [messages, h, positions[:, : h.shape[1]]]
        return torch.as_tensor(self.combine(torch.cat(inputs, dim=2)))


class PINT(nn.Module):
    """TGN's memory under `layers` of injective message passing over each endpoint's tree of latest
    events. A node j of u's tree has the position p_j = [r(j, u), r(j, v)], where r holds the
    fractions of the time-respecting walks from j that have 0 to 3 events. An MLP scores the roots.

    A message has the weight exp(-rate x age / sqrt(`neighbors`)), as in its authors' code. The rate
    is `forgetting` over the training split's duration.

    Departures: node features are concatenated with the memory, not added; ages are measured from
    the batch's start. The walk counts include every earlier event in all splits, and each layer
    updates the previous layer's h, as the paper says and its code does not.
    """

    label = "PINT"
    kinds = ("events",)
    extra_bytes = (0, 0, 12)  # the walk counts
    tasks = ("link",)
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [0.0],
        "dim": [32],
        "layers": [1, 2],
        "neighbors": [10],
        "forgetting": [27],
    }

    def __init__(
        self, stream: StreamInfo, dim: int, layers: int, neighbors: int, forgetting: float
    ) -> None:
        super().__init__()
        require_few_nodes(self.label, stream.nodes)
        self.num_nodes, self.neighbors = stream.nodes, neighbors
        self.rate = forgetting / (stream.training_duration or 1) / neighbors**0.5
        self.memory = GRUMemory(stream, dim)
        widths = [dim + stream.node_features] + [dim] * (layers - 1)
        self.layers = nn.ModuleList(
            InjectiveLayer(width, stream.edge_features, dim) for width in widths
        )
        self.score = build_mlp(2 * dim, dim, 1)
        # The number of tree nodes that each layer updates: those above a decreasing depth.
        self.num_parents = [sum(neighbors**d for d in range(n)) for n in range(layers, 0, -1)]
        self.pair_chunk_size = max(CHUNK_ELEMENTS // (2 * self.num_parents[0] * neighbors * dim), 1)

    def initial_state(self) -> PINTState:
        memory = self.memory.empty()
        return PINTState(memory, create_walk_counts(self.num_nodes, memory.table))

    def update(self, state: PINTState, past: Past) -> PINTState:
        memory = self.memory.write(state.memory, get_latest_messages(past))
        return PINTState(memory, update_walk_counts(state.counts, past))

    def forward(self, state: PINTState, past: Past, queries: Queries) -> Tensor:
        parents = queries.distinct.nodes
        for _ in self.layers[1:]:
            reached = torch.column_stack([parents, past.neighbors(parents, self.neighbors).nodes])
            parents, _ = find_unique_nodes(reached, self.num_nodes)
        # These have a row per parent and depend on no pair. `rows` maps a node id to its row.
        children, events, is_real = past.neighbors(parents, self.neighbors)
        all_rows = torch.arange(len(parents), device=parents.device)
        rows = parents.new_zeros(self.num_nodes).index_put_((parents,), all_rows)
        ages = past.elapsed(past.now, past.times(events))
        weights = (-self.rate * ages).exp().to(past.node_features) * is_real
        features = past.features(events)
        nodes, index = find_unique_nodes(torch.column_stack([parents, children]), self.num_nodes)
        h_initial = append_node_features(state.memory.read(nodes), past, nodes)[0]
        h_parents, h_children = (
            gather_rows(h_initial, each) for each in (index[:, 0], index[:, 1:])
        )
        first_terms = _weight_terms(self.layers[0], h_children, features, weights)

        def score_chunk(pairs: Tensor) -> Tensor:
            roots = trees = pairs.reshape(-1, 1)  # (tree, tree node) in breadth-first order
            for _ in self.layers:
                tree_rows = rows[trees]
                trees = torch.column_stack([roots, gather_rows(children, tree_rows).flatten(1)])
            endpoints = torch.stack([roots, pairs.flip(1).reshape(-1, 1)])  # own, then opposite
            fractions = read_walk_fractions(state.counts, trees, endpoints)
            positions = fractions.permute(2, 3, 1, 0).flatten(2)

            h, terms = gather_rows(h_parents, tree_rows), gather_rows(first_terms, tree_rows)
            for depth, (layer, count) in enumerate(zip(self.layers, self.num_parents, strict=True)):
                tree_weights = gather_rows(weights, tree_rows[:, :count])
                if depth:
                    tree_features = gather_rows(features, tree_rows[:, :count])
                    h_children = h[:, 1:].unflatten(1, (count, self.neighbors))
                    terms = _weight_terms(layer, h_children, tree_features, tree_weights)
                h = layer(h[:, :count], terms.flatten(1, 2), tree_weights, positions)
            return torch.as_tensor(self.score(h.view(len(pairs), -1)))

        return score_unique_pairs(score_chunk, queries, self.pair_chunk_size)


def _weight_terms(layer: nn.Module, h: Tensor, features: Tensor, weights: Tensor) -> Tensor:
    """The `terms` of an `InjectiveLayer`, from its children's h and their events' features."""
    assert isinstance(layer, InjectiveLayer)
    return layer.from_neighbor(torch.cat([h, features], dim=-1)) * weights[..., None]
