"""GraphMixer (Cong et al., "Do We Really Need Complicated Model Architectures for Temporal
Networks?", ICLR 2023)."""

import math

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import DistinctNodes, Past, Queries, QueryPoints, StreamInfo
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.mixer import MLPMixer
from dygbench.models.blocks.stream.score import LinkScore
from dygbench.ops.dense import DenseLinear
from dygbench.ops.dispatch import has_fused_kernel
from dygbench.ops.row_padding import apply_rowwise

TIME_WIDTH = 32
RECENT_EVENTS = 2000  # the node encoder's window


class GraphMixer(nn.Module):
    """The link encoder is an MLP-Mixer over a node's latest events, each given as its features and
    the fixed code cos(age x w). The node encoder adds to a node's features the mean of its
    neighbors' over the stream's latest 2,000 events. An MLP scores the pair.

    Departures: under `history: batch`, ages are measured from the batch's start, so a node is
    embedded once per batch. The code has 32 frequencies from 1 to 1e-9, not 100. It takes raw ages,
    whatever `time_gaps` says.
    """

    label = "GraphMixer"
    kinds = ("events",)
    tasks = ("link", "event_classification")
    query_history = True
    embeds_distinct_nodes = True
    extra_bytes = (6e8,)  # a large batch is embedded whole up to 6,144 nodes
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4],
        "dim": [32, 64],
        "layers": [1, 2],
        "neighbors": [20],
    }

    def __init__(self, stream: StreamInfo, dim: int, layers: int, neighbors: int) -> None:
        super().__init__()
        self.neighbors = neighbors
        self.projection = DenseLinear(TIME_WIDTH + stream.edge_features, dim)
        self.mixer = MLPMixer(neighbors, dim, layers)
        self.score = LinkScore(dim + stream.node_features, dim)

    def forward(self, state: None, past: Past, queries: Queries) -> Tensor:
        embeddings = self._embed_queries(past, queries)
        order = DistinctNodes(queries.points.nodes, queries.points.places)
        return self.score(embeddings[None], queries, order)[0]

    def embed_nodes(self, state: None, past: Past, nodes: Tensor, times: Tensor) -> Tensor:
        """The embeddings (node, width) that `forward` scores, for `nodes` (node,)."""
        queries = Queries.from_nodes(past, nodes, times)
        return gather_rows(self._embed_queries(past, queries), queries.points.places[:, 0])

    def _embed_queries(self, past: Past, queries: Queries) -> Tensor:
        points = queries.points
        tokens = queries.shared(
            ("tokens", self.neighbors), lambda: self._build_tokens(past, points)
        )
        link_encodings = apply_rowwise(lambda x: self.mixer(self.projection(x)), tokens)
        node_encodings = queries.shared("node encodings", lambda: _encode_nodes(past, points))
        return torch.cat([link_encodings, node_encodings], dim=1)

    def _build_tokens(self, past: Past, points: QueryPoints) -> Tensor:
        """(node, neighbor, time code + edge features), zero in padding."""
        neighbors = past.neighbors(points.nodes, self.neighbors, points.before)
        ages = past.elapsed(points.times[:, None], past.times(neighbors.events))
        frequencies = torch.logspace(0, -9, TIME_WIDTH, dtype=ages.dtype, device=ages.device)
        # The phase is reduced modulo one period in double precision: an age may be 1e8 seconds.
        phases = (ages[..., None] * (frequencies / math.tau)).frac_().to(past.node_features)
        time_codes = phases.mul_(math.tau).cos_().mul_(neighbors.real[..., None])
        return torch.cat([time_codes, past.features(neighbors.events)], dim=-1)


def _encode_nodes(past: Past, points: QueryPoints) -> Tensor:
    """Each node's features plus its neighbors' mean features over the last `RECENT_EVENTS`."""
    nodes, before = points.nodes, points.before
    counts = past.degrees(nodes, before) - past.degrees(nodes, before - RECENT_EVENTS)
    features = past.node_features
    if not has_fused_kernel(features):
        return features[nodes] + _sum_recent_neighbors(past, points) / counts.clamp(min=1)[:, None]
    offsets, node_index = counts.cumsum(0) - counts, torch.repeat_interleave(counts)
    recency_ranks = torch.arange(len(node_index), device=nodes.device) - offsets[node_index]
    neighbor_ids = past.neighbors(
        nodes[node_index], recency_ranks[:, None], before[node_index]
    ).nodes[:, 0]
    means = nn.functional.embedding_bag(neighbor_ids, features, offsets, mode="mean")
    return features[nodes] + means


def _sum_recent_neighbors(past: Past, points: QueryPoints) -> Tensor:
    """The sums of those features in static shapes."""
    nodes, before = points.nodes, points.before
    if past.has_query_history:
        neighbors = past.neighbors(nodes, RECENT_EVENTS, before)
        is_recent = neighbors.real & (neighbors.events >= before[:, None] - RECENT_EVENTS)
        return nn.functional.embedding_bag(
            neighbors.nodes,
            past.node_features,
            mode="sum",
            per_sample_weights=is_recent.to(past.node_features),
        )
    # All nodes share one window, so the sum runs over its events and not over each node's.
    events = (past.count - 1 - torch.arange(RECENT_EVENTS, device=nodes.device)).clamp(min=-1)
    sources = past.sources(events)
    is_real, sources = sources >= 0, sources.clamp(min=0)
    targets = past.neighbors(sources, 1, before=events + 1).nodes[:, 0]
    is_counted = torch.cat([is_real, is_real & (sources != targets)])  # a self-loop counts once
    terms = past.node_features[torch.cat([targets, sources])] * is_counted[:, None]
    sums = torch.zeros_like(past.node_features).index_add_(0, torch.cat([sources, targets]), terms)
    return sums[nodes]
