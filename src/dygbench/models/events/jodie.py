"""JODIE (Kumar et al., 2019), Eq. 19.

One recurrent cell serves both endpoints of an event, where the original has one for users and one
for items. Links are scored by `LinkScore` instead of by the distance to a predicted embedding.
"""

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.models.base import StreamTrialModel
from dygbench.models.blocks.stream.lookup import gather_rows
from dygbench.models.blocks.stream.memory import RNNMemory, RNNMemoryState
from dygbench.models.blocks.stream.messages import get_latest_messages
from dygbench.models.blocks.stream.score import LinkScore, TimeProjection


class JODIE(StreamTrialModel[RNNMemoryState]):
    label = "JODIE"
    kinds = ("events",)
    tasks = ("link", "event_classification")
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-4, 1e-5],
        "dim": [32, 64, 96],
    }

    def __init__(self, stream: StreamInfo, dim: int) -> None:
        super().__init__()
        self.size = 2 * dim + stream.edge_features
        self.memory = RNNMemory(stream, dim)
        self.drift = nn.Parameter(torch.randn(1, 1, dim) * dim**-0.5)
        self.score = LinkScore(dim + stream.node_features, dim // 2)

    def initial_state(self) -> RNNMemoryState:
        return self.memory.empty()

    def update(self, memory: RNNMemoryState, past: Past) -> RNNMemoryState:
        messages = get_latest_messages(past)
        s_self = memory.gather_memory(messages.nodes)
        s_neighbor = memory.gather_memory(messages.neighbors)
        return self.memory.write(memory, messages, s_self, context=s_neighbor)

    def forward(self, memory: RNNMemoryState, past: Past, queries: Queries) -> Tensor:
        states = self.memory.read(memory, past, queries)
        return self.score(states, queries, queries.distinct, self._build_projection(past, queries))

    def embed_nodes(
        self, memory: RNNMemoryState, past: Past, nodes: Tensor, times: Tensor
    ) -> Tensor:
        queries = Queries.from_nodes(past, nodes, times)
        states = self.memory.read(memory, past, queries)
        states = gather_rows(states, queries.distinct.places[:, 0], axis=1)
        return self._build_projection(past, queries).project_sources(states)

    def _build_projection(self, past: Past, queries: Queries) -> TimeProjection:
        """Eq. 19: z = (1 + drift x time since the last event) s. Node features have no drift."""
        nodes, index = queries.distinct
        gaps = queries.shared(
            "gaps", lambda: past.gap(queries.times[:, None], past.last_times(nodes)[index])
        )
        return TimeProjection(nn.functional.pad(self.drift, (0, past.node_features.shape[1])), gaps)
