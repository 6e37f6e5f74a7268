"""TGAT (Xu et al., 2020), Eqs. 25 to 27.

A layer is tanh(attention + W h) instead of Eq. 25's MLP, as in the benchmark's experiments. Ages
are measured from the batch's start, so a node is embedded once per batch.
"""

from torch import Tensor

from dygbench.loaders.event_history import DistinctNodes, Past, Queries, StreamInfo
from dygbench.models.base import StreamTrialModel
from dygbench.models.blocks.stream.attention import TemporalAttention
from dygbench.models.blocks.stream.hops import hops
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.score import LinkScore


class TGAT(StreamTrialModel[None]):
    label = "TGAT"
    kinds = ("events",)
    tasks = ("link", "event_classification")
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4, 1e-5],
        "dim": [32, 64, 96],
        "layers": [1, 3],
        "gnn_ratio": [1, 0.5],
        "neighbors": [5],
    }

    def __init__(
        self, stream: StreamInfo, dim: int, layers: int, gnn_ratio: float, neighbors: int = 5
    ) -> None:
        super().__init__()
        self.layers, self.neighbors = layers, neighbors
        self.attention = TemporalAttention(
            stream, stream.node_features, round(dim * gnn_ratio), layers
        )
        self.score = LinkScore(self.attention.width, dim // 2)
        self.size = self.attention.size * neighbors

    def forward(self, state: None, past: Past, queries: Queries) -> Tensor:
        embeddings, order = self._embed_queries(past, queries)
        return self.score(embeddings, queries, order)

    def embed_nodes(self, state: None, past: Past, nodes: Tensor, times: Tensor) -> Tensor:
        embeddings, order = self._embed_queries(past, Queries.from_nodes(past, nodes, times))
        return gather_rows(embeddings, order.places[:, 0], axis=1)

    def _embed_queries(self, past: Past, queries: Queries) -> tuple[Tensor, DistinctNodes]:
        subgraph = hops(past, queries, self.layers, self.neighbors)
        h = gather_rows(past.node_features, subgraph.nodes)[None]
        return self.attention(h, subgraph, self.make_generators()), subgraph.asked
