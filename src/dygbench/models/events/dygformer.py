"""DyGFormer (Yu, Sun, Du and Lv, "Towards Better Dynamic Graph Learning: New Architecture and
Unified Library", NeurIPS 2023)."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, QueryPoints, StreamInfo
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.perceptron import build_mlp
from dygbench.models.blocks.stream.time_code import TimeCode
from dygbench.models.blocks.stream.transformer import PooledTransformer
from dygbench.models.blocks.stream.unique import score_unique_points
from dygbench.models.blocks.stream.validation import require_count
from dygbench.ops.dense import DenseLinear
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.row_padding import apply_rowwise

CHUNK_ELEMENTS = 1 << 18  # in the tokens of one chunk of pairs
CHUNK_MULTIPLE = 32  # so that a chunk needs no row padding


class DyGFormer(nn.Module):
    """Each endpoint of a pair gives a sequence of slots: itself, then its latest `neighbors`
    events, oldest first. A slot has four channels, each `dim` / 4 wide: node features, edge
    features, a time code, and how often its node occurs in either sequence. `patch_size` slots make
    one token. A Transformer reads both sequences, and an MLP scores their two mean tokens.

    Departures: padding is masked, so that no score depends on the other queries; ages are encoded
    as in TGN, and under `history: batch` measured from the batch's start; without edge features
    there is no edge channel; the last layer's output has no dropout.
    """

    label = "DyGFormer"
    kinds = ("events",)
    tasks = ("link",)
    query_history = True
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [0.0],
        "dim": [32],
        "layers": [2],
        "neighbors": [31],
        "patch_size": [1],
    }

    def __init__(
        self, stream: StreamInfo, dim: int, layers: int, neighbors: int, patch_size: int
    ) -> None:
        super().__init__()
        require_count("patch_size", patch_size)
        self.neighbors, self.patch_size = neighbors, patch_size
        self.num_patches = math.ceil((1 + neighbors) / patch_size)
        channel_width = math.ceil(dim / 4)
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        self.occurrence = build_mlp(1, channel_width, channel_width)
        widths = stream.node_features, stream.edge_features, self.time_code.width, channel_width
        self.channels = nn.ModuleList(
            DenseLinear(patch_size * width, channel_width) for width in widths if width
        )
        token_width = len(self.channels) * channel_width
        self.transformer = PooledTransformer(token_width, layers)
        self.output = DenseLinear(token_width, dim)
        self.score = build_mlp(2 * dim, dim, 1)
        num_blocks = CHUNK_ELEMENTS // (CHUNK_MULTIPLE * 2 * self.num_patches * token_width)
        self.pair_chunk_size = CHUNK_MULTIPLE * max(num_blocks, 1)

    def forward(self, state: None, past: Past, queries: Queries) -> Tensor:
        points = queries.points
        lengths = past.degrees(points.nodes, points.before).clamp(max=self.neighbors)

        def count_events(pairs: Tensor) -> Tensor:
            return lengths[pairs].sum(dim=1)

        def score_chunk(pairs: Tensor) -> Tensor:
            # Rows that pad a chunk repeat its first pair, so that they are no longer than it.
            rows = torch.arange(len(pairs), device=pairs.device)
            return apply_rowwise(lambda index: self._score_pairs(past, points, pairs[index]), rows)

        return score_unique_points(score_chunk, queries, self.pair_chunk_size, count_events)

    def _score_pairs(self, past: Past, points: QueryPoints, pairs: Tensor) -> Tensor:
        """`pairs` is (pair, endpoint), indices into `points`."""
        tokens, is_real = self._build_tokens(past, points, pairs)
        is_endpoint = torch.eye(2, dtype=torch.bool, device=pairs.device)[..., None]
        membership = (is_real[:, None] & is_endpoint).flatten(2)  # (pair, endpoint, token)
        tokens = tokens.flatten(1, 2)
        if has_fused_kernel(tokens):
            tokens, membership = _trim_padding(tokens, membership)
        embeddings = self.output(self.transformer(tokens, membership))
        return torch.as_tensor(self.score(embeddings.flatten(1)))

    def _build_tokens(
        self, past: Past, points: QueryPoints, pairs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The tokens (pair, endpoint, patch, width), and which of them hold a real slot."""
        slots = torch.arange(self.num_patches * self.patch_size, device=pairs.device)
        endpoints, before, now = (
            points.nodes[pairs],
            points.before[pairs],
            points.times[pairs, None],
        )
        ranks = past.degrees(endpoints, before).clamp(max=self.neighbors)[..., None] - slots
        # A negative rank gives padding, whose node is the endpoint and whose features are zero.
        nodes, events, has_event = past.neighbors(endpoints, ranks.where(slots > 0, -1), before)
        is_real = ranks >= 0  # (pair, endpoint, slot)
        ages = past.gap(now, past.times(events).where(has_event, now))
        inputs = [
            gather_rows(past.node_features, nodes) * is_real[..., None],
            past.features(events),
            self.time_code(ages) * is_real[..., None],
            self._encode_occurrences(nodes, is_real),
        ]
        patches = [x.reshape(len(x), 2, self.num_patches, -1) for x in inputs if x.shape[-1]]
        tokens = [channel(x) for channel, x in zip(self.channels, patches, strict=True)]
        return torch.cat(tokens, dim=3), is_real[..., :: self.patch_size]

    def _encode_occurrences(self, nodes: Tensor, is_real: Tensor) -> Tensor:
        """f(c_u) + f(c_v), where c counts a slot's node in one sequence; in padding, both are 0."""
        dtype, node_ids = self.output.weight.dtype, nodes.int()
        is_match = node_ids[..., None, None] == node_ids.where(is_real, -1)[:, None, None]
        counts = is_match.sum(dim=-1, dtype=torch.int32) * is_real[..., None]
        all_counts = torch.arange(self.neighbors + 2, dtype=dtype, device=nodes.device)
        encode = partial(gather_rows, self.occurrence(all_counts[:, None]))
        return encode(counts[..., 0].long()) + encode(counts[..., 1].long())


def _trim_padding(tokens: Tensor, membership: Tensor) -> tuple[Tensor, Tensor]:
    """Move each pair's padding to its end, and drop the columns that hold nothing else."""
    is_real = membership.any(dim=1)
    order = is_real.argsort(dim=1, descending=True, stable=True)[:, : int(is_real.sum(1).max())]
    offsets = torch.arange(len(tokens))[:, None] * tokens.shape[1]
    trimmed = gather_rows(tokens.flatten(0, 1), offsets + order)
    return trimmed, membership.take_along_dim(order[:, None], dim=2)
