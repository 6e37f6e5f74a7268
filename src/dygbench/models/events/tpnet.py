"""TPNet (Lu et al., "Improving Temporal Link Prediction via Temporal Walk Matrix Projection",
NeurIPS 2024)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.models.blocks.stream.lookup import gather_rows, write_rows
from dygbench.models.blocks.stream.mixer import MLPMixer
from dygbench.models.blocks.stream.pairs import score_pairs
from dygbench.models.blocks.stream.perceptron import build_mlp
from dygbench.models.blocks.stream.time_code import TimeCode
from dygbench.models.blocks.stream.unique import find_unique_nodes, find_unique_rows
from dygbench.ops.row_padding import apply_rowwise


class WalkProjections(NamedTuple):
    """Row u of A_l P for each length l, where P is a random matrix. A_l[u, v] sums, over the walks
    of l events that lead back in time from u to v, the product of exp(-rate x each event's age)."""

    rows: Tensor  # (node, length, width)
    decayed_until: Tensor  # (node,): the time since the stream's start to which a row is decayed


class TPNet(nn.Module):
    """Inner products of the projected walk matrices' rows encode a pair of nodes. A mixer reads
    each endpoint's latest events, with the encodings of (neighbor, endpoint) for both endpoints. An
    MLP scores the two results with the encoding of the pair itself.

    The decay rate is `forgetting` over the training split's duration, so it has no unit.

    Departures: ages are encoded as in TGN, and under `history: batch` measured from the batch's
    start; P is drawn once, not in each epoch. As in its authors' code, a walk takes at most one
    event from each batch, and none from the batch that is scored.
    """

    label = "TPNet"
    kinds = ("events",)
    tasks = ("link",)
    query_history = True
    pair_chunk_size = 512  # larger chunks share more pair encodings
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4],
        "dim": [32],
        "layers": [1],
        "neighbors": [10],
        "hops": [2],
        "forgetting": [1, 10],
    }
    projection: Tensor

    def __init__(
        self,
        stream: StreamInfo,
        dim: int,
        layers: int,
        neighbors: int,
        hops: int,
        forgetting: float,
    ) -> None:
        super().__init__()
        self.neighbors, self.num_lengths = neighbors, hops + 1
        self.rate = forgetting / (stream.training_duration or 1)
        width = 10 * max(int(math.log(2 * stream.training_events)), 1)
        self.register_buffer("projection", stream.draw_node_vectors(width) / width**0.5)
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        # The Gram matrix of two nodes' rows is symmetric, so only its distinct entries are read.
        gram_size = (2 * self.num_lengths) ** 2
        num_distinct = self.num_lengths * (2 * self.num_lengths + 1)
        self.pair = build_mlp(num_distinct, 4 * gram_size, gram_size)
        context_width = stream.node_features + stream.edge_features + self.time_code.width
        self.token = build_mlp(context_width + 2 * gram_size, 2 * dim, dim)
        self.mixer = MLPMixer(neighbors, dim, layers)
        self.score = build_mlp(2 * dim + gram_size, dim, 1)

    def initial_state(self) -> WalkProjections:
        walks = nn.functional.pad(self.projection[:, None], (0, 0, 0, self.num_lengths - 1))
        return WalkProjections(walks, walks.new_zeros(len(walks), dtype=torch.float64))

    def update(self, state: WalkProjections, past: Past) -> WalkProjections:
        """Extend the walks by the latest batch. Other nodes' rows are decayed when read."""
        _, source, target, times = past.latest
        now = _get_elapsed_time(past)
        nodes = past.latest_nodes
        endpoints = torch.searchsorted(nodes, torch.cat([source, target]))
        walks = self._read_decayed_rows(state, nodes, now)
        weights = (-self.rate * past.elapsed(past.now, times)).exp().to(walks).repeat(2)
        neighbor_walks = walks[:, :-1].index_select(0, endpoints.roll(len(source)))
        extended = neighbor_walks * weights[:, None, None]
        walks.index_add_(0, endpoints, nn.functional.pad(extended, (0, 0, 1, 0)))
        write_rows(state.rows[None], nodes, walks[None])
        state.decayed_until[nodes] = now.expand(len(nodes))
        return state

    def forward(self, state: WalkProjections, past: Past, queries: Queries) -> Tensor:
        nodes, _, times, before = queries.points
        neighbors = past.neighbors(nodes, self.neighbors, before)
        # Column 0 is the node itself, so that the scored pair is encoded along with the neighbors.
        all_nodes = torch.column_stack([nodes, neighbors.nodes])
        node_ids, index = find_unique_nodes(all_nodes, len(state.rows))
        walks = self._read_decayed_rows(state, node_ids, _get_elapsed_time(past))
        rows, columns = torch.triu_indices(self.num_lengths, self.num_lengths, device=walks.device)
        self_products = _log_scale_((walks @ walks.mT)[:, rows, columns])

        time_codes = self.time_code(past.gap(times[:, None], past.times(neighbors.events)))
        features = past.node_features[neighbors.nodes], past.features(neighbors.events)
        context = torch.cat([*features, time_codes], dim=-1)

        def encode_pairs(left: Tensor, right: Tensor) -> Tensor:
            cross_products = _log_scale_(gather_rows(walks, left) @ gather_rows(walks, right).mT)
            diagonal_blocks = gather_rows(self_products, left), gather_rows(self_products, right)
            gram = torch.cat([*diagonal_blocks, cross_products.flatten(1)], dim=1)
            return torch.as_tensor(self.pair(gram))

        def score_chunk(endpoints: Tensor) -> Tensor:
            # (pair, endpoint, 1 + neighbor, endpoint): each neighbor with both endpoints.
            both = index[endpoints][..., None], index[endpoints, 0][:, None, None]
            left, right = (side.flatten() for side in torch.broadcast_tensors(*both))
            unique_rows, inverse = find_unique_rows(left, right)
            encodings = apply_rowwise(encode_pairs, left[unique_rows], right[unique_rows])

            inverse = inverse.view(len(endpoints), 2, -1, 2)
            neighbor_encodings = gather_rows(encodings, inverse[:, :, 1:])
            inputs = [gather_rows(context, endpoints), neighbor_encodings.flatten(-2)]
            tokens = self.token(torch.cat(inputs, dim=-1)) * neighbors.real[endpoints][..., None]
            h = self.mixer(tokens.flatten(0, 1)).view(len(endpoints), -1)
            pair_encodings = gather_rows(encodings, inverse[:, 0, 0, 1])
            return torch.as_tensor(self.score(torch.cat([h, pair_encodings], dim=1)))

        return score_pairs(score_chunk, queries, self.pair_chunk_size)

    def _read_decayed_rows(self, state: WalkProjections, nodes: Tensor, now: Tensor) -> Tensor:
        lengths = torch.arange(self.num_lengths, device=nodes.device)
        decay = ((state.decayed_until[nodes, None] - now) * self.rate * lengths).exp()
        return state.rows.index_select(0, nodes).mul_(decay.to(state.rows)[..., None])


def _get_elapsed_time(past: Past) -> Tensor:
    """The time from the stream's start, which is that of the padding event -1, to `past.now`."""
    return past.elapsed(past.now, past.times(torch.full((1,), -1, device=past.now.device)))


def _log_scale_(products: Tensor) -> Tensor:
    return products.clamp_min_(0).log1p_()
