"""DyRep (Trivedi et al., 2019), Eqs. 23 and 24.

Attention comes from the two nodes' memories instead of a matrix of past intensities, the time gap
enters through the time code, beside the edge's features, and links are scored by `LinkScore`.
"""

import math

from torch import Tensor

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.models.base import StreamTrialModel
from dygbench.models.blocks.stream.linear import apply_linear
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.memory import RNNMemory, RNNMemoryState
from dygbench.models.blocks.stream.messages import get_latest_messages
from dygbench.models.blocks.stream.score import LinkScore
from dygbench.models.blocks.trial import init_uniform
from dygbench.ops.attention_pooling import apply_fused_pooling
from dygbench.ops.dispatch import has_fused_kernel


class DyRep(StreamTrialModel[RNNMemoryState]):
    label = "DyRep"
    kinds = ("events",)
    tasks = ("link", "event_classification")
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4, 1e-5],
        "dim": [32, 64, 96],
        "neighbors": [5],
    }

    def __init__(self, stream: StreamInfo, dim: int, neighbors: int = 5) -> None:
        super().__init__()
        self.neighbors = neighbors
        self.size = (2 + neighbors) * dim + stream.edge_features
        self.query = init_uniform(dim**-0.5, dim, dim)
        self.query_bias = init_uniform(dim**-0.5, dim)
        self.memory = RNNMemory(stream, dim)
        self.score = LinkScore(dim + stream.node_features, dim // 2)

    def initial_state(self) -> RNNMemoryState:
        return self.memory.empty()

    def update(self, memory: RNNMemoryState, past: Past) -> RNNMemoryState:
        messages = get_latest_messages(past)
        neighbors, valid_mask = past.kept(
            "neighbors", lambda: self._sample_neighbors(past, messages.nodes)
        )
        s_self = memory.gather_memory(messages.nodes)
        queries = apply_linear([s_self], self.query, self.query_bias)
        context = pool_neighbors(queries, memory.gather_memory(neighbors), valid_mask)
        return self.memory.write(memory, messages, s_self, context)

    def forward(self, memory: RNNMemoryState, past: Past, queries: Queries) -> Tensor:
        return self.score(self.memory.read(memory, past, queries), queries, queries.distinct)

    def embed_nodes(
        self, memory: RNNMemoryState, past: Past, nodes: Tensor, times: Tensor
    ) -> Tensor:
        queries = Queries.from_nodes(past, nodes, times)
        states = self.memory.read(memory, past, queries)
        return gather_rows(states, queries.distinct.places[:, 0], axis=1)

    def _sample_neighbors(self, past: Past, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Node ids and the valid mask, each (neighbor, node). Padding repeats the newest id."""
        neighbors, _, valid_mask = past.neighbors(nodes, self.neighbors)
        neighbors = neighbors.where(valid_mask, neighbors[:, :1])
        return neighbors.T.contiguous(), valid_mask.T.contiguous()


def pool_neighbors(queries: Tensor, neighbor_memory: Tensor, valid_mask: Tensor) -> Tensor:
    """Eq. 24: max over neighbors r of tanh(a_r s_r), where a = softmax(q . s / sqrt(dim)).

    Args:
        queries: q, (trial, node, dim).
        neighbor_memory: s, (trial, neighbor, node, dim), detached. Padding repeats neighbor 0.
        valid_mask: (neighbor, node), false in padding.

    Returns:
        (trial, node, dim)
    """
    if has_fused_kernel(queries):
        return apply_fused_pooling(queries, neighbor_memory, valid_mask)
    scores = (neighbor_memory * queries[:, None]).sum(dim=3) / math.sqrt(queries.shape[2])
    attention_weights = scores.masked_fill(~valid_mask, -math.inf).softmax(dim=1)
    weighted = attention_weights[..., None] * neighbor_memory
    return weighted.masked_fill(~valid_mask[..., None], -math.inf).amax(dim=1).tanh()
