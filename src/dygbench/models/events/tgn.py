"""TGN (Rossi et al., 2020), Eqs. 28 to 30: a GRU memory under TGAT's attention layers."""

from torch import Tensor

from dygbench.loaders.event_history import DistinctNodes, Past, Queries, StreamInfo
from dygbench.models.base import StreamTrialModel
from dygbench.models.blocks.stream.attention import TemporalAttention
from dygbench.models.blocks.stream.hops import hops
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.memory import GRUMemory, MemoryState, append_node_features
from dygbench.models.blocks.stream.messages import get_latest_messages
from dygbench.models.blocks.stream.score import LinkScore


class TGN(StreamTrialModel[MemoryState]):
    label = "TGN"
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
        input_width = dim + stream.node_features
        self.memory = GRUMemory(stream, dim)
        self.attention = TemporalAttention(stream, input_width, round(dim * gnn_ratio), layers)
        self.score = LinkScore(self.attention.width, dim // 2)
        self.size = self.attention.size * neighbors

    def initial_state(self) -> MemoryState:
        return self.memory.empty()

    def update(self, memory: MemoryState, past: Past) -> MemoryState:
        return self.memory.write(memory, get_latest_messages(past))

    def forward(self, memory: MemoryState, past: Past, queries: Queries) -> Tensor:
        embeddings, order = self._embed_queries(memory, past, queries)
        return self.score(embeddings, queries, order)

    def embed_nodes(self, memory: MemoryState, past: Past, nodes: Tensor, times: Tensor) -> Tensor:
        queries = Queries.from_nodes(past, nodes, times)
        embeddings, order = self._embed_queries(memory, past, queries)
        return gather_rows(embeddings, order.places[:, 0], axis=1)

    def _embed_queries(
        self, memory: MemoryState, past: Past, queries: Queries
    ) -> tuple[Tensor, DistinctNodes]:
        subgraph = hops(past, queries, self.layers, self.neighbors)
        h = append_node_features(memory.read(subgraph.nodes), past, subgraph.nodes)
        return self.attention(h, subgraph, self.make_generators()), subgraph.asked
