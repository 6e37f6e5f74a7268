"""CTAN (Gravina, Lovisotto, Gallicchio, Bacciu and Grohnfeldt, "Long Range Propagation on
Continuous-Time Dynamic Graphs", ICML 2024)."""

import torch
from torch import Tensor, nn

from dygbench.loaders.event_history import Past, Queries, StreamInfo
from dygbench.loaders.neighbor_sampling import MessageBlock, SampledSubgraph
from dygbench.models.base import StreamTrialModel
from dygbench.models.blocks.stream.hops import hops
from dygbench.models.blocks.stream.linear import apply_linear
from dygbench.models.blocks.stream.lookup import gather_rows, select_rows, write_rows
from dygbench.models.blocks.stream.rewind import sample_latest_subgraph
from dygbench.models.blocks.stream.score import LinkScore
from dygbench.models.blocks.stream.softmax import apply_masked_softmax
from dygbench.models.blocks.stream.time_code import TimeCode
from dygbench.models.blocks.stream.validation import require_positive
from dygbench.models.blocks.trial import init_uniform
from dygbench.ops.attention import AttentionParameters, apply_fused_attention
from dygbench.ops.dispatch import has_fused_kernel

# Trials x the width of a key's input. Below it, the kernel's set-up costs more than it saves.
_MIN_FUSED_WIDTH = 300


class CTAN(StreamTrialModel[Tensor]):
    """From h = Linear([memory, node features]), `layers` steps with the same weights:

        h += epsilon x tanh((W - W' - gamma I) h + Phi(h) + b)

    Phi is one-head attention over a node's latest `neighbors` events. One linear map of an event's
    features and time code is added to both its key and its value. The embedding is tanh(h). After a
    batch, each endpoint's memory becomes the embedding with which that batch was scored.

    Departures: an age runs from the event to the batch's start, not to the neighbor's last update,
    and is encoded as in TGN. `update` recomputes the embeddings, in training with weights that are
    one optimizer step newer. Keys and values have no bias.
    """

    label = "CTAN"
    kinds = ("events",)
    tasks = ("link", "event_classification")
    grid = {
        "lr": [1e-3, 1e-4],
        "weight_decay": [1e-6],
        "dim": [32, 96],
        "layers": [1, 3],
        "neighbors": [5],
        "epsilon": [0.5],
        "gamma": [0.1],
    }

    def __init__(
        self,
        stream: StreamInfo,
        dim: int,
        layers: int,
        neighbors: int,
        epsilon: float,
        gamma: float,
    ) -> None:
        super().__init__()
        require_positive("epsilon", epsilon)
        require_positive("gamma", gamma, allow_zero=True)
        self.num_nodes, self.dim = stream.nodes, dim
        self.layers, self.neighbors, self.epsilon, self.gamma = layers, neighbors, epsilon, gamma
        self.time_code = TimeCode(log_gaps=stream.log_gaps)
        input_width = dim + stream.node_features
        event_width = stream.edge_features + self.time_code.width
        self.encoder = init_uniform(input_width**-0.5, dim, input_width)
        self.encoder_bias = init_uniform(input_width**-0.5, dim)
        self.weight, self.query, self.key, self.value = (
            init_uniform(dim**-0.5, dim, dim) for _ in range(4)
        )
        self.bias, self.query_bias = (init_uniform(dim**-0.5, dim) for _ in range(2))
        self.event = init_uniform(event_width**-0.5, dim, event_width)
        self.score = LinkScore(dim, dim // 2)
        self.size = (dim + stream.edge_features) * layers * neighbors

    def initial_state(self) -> Tensor:
        """The memory, (trial, node, dim)."""
        return self.weight.new_zeros(len(self.weight), self.num_nodes, self.dim)

    @torch.no_grad()
    def update(self, memory: Tensor, past: Past) -> Tensor:
        subgraph = sample_latest_subgraph(past, self.layers, self.neighbors)
        write_rows(memory, past.latest_nodes, self._embed_sources(memory, past, subgraph))
        return memory

    def forward(self, memory: Tensor, past: Past, queries: Queries) -> Tensor:
        subgraph = hops(past, queries, self.layers, self.neighbors)
        return self.score(self._embed_subgraph(memory, past, subgraph), queries, subgraph.asked)

    def embed_nodes(self, memory: Tensor, past: Past, nodes: Tensor, times: Tensor) -> Tensor:
        queries = Queries.from_nodes(past, nodes, times)
        return self._embed_sources(memory, past, hops(past, queries, self.layers, self.neighbors))

    def _embed_sources(self, memory: Tensor, past: Past, subgraph: SampledSubgraph) -> Tensor:
        embeddings = self._embed_subgraph(memory, past, subgraph)
        return gather_rows(embeddings, subgraph.asked.places[:, 0], axis=1)

    def _embed_subgraph(self, memory: Tensor, past: Past, subgraph: SampledSubgraph) -> Tensor:
        """(trial, `subgraph.asked.nodes`, dim)"""
        features = select_rows(past.node_features, subgraph.nodes).expand(len(memory), -1, -1)
        inputs = [select_rows(memory, subgraph.nodes, axis=1), features]
        h = apply_linear(inputs, self.encoder, self.encoder_bias)
        # (trial, node, neighbor, code), with the node axis contiguous for the fused kernel.
        time_codes = self.time_code.by_trial(subgraph.ages.T).permute(0, 3, 2, 1)
        parameters = self._assemble_parameters()
        for block in subgraph.blocks:
            slope = _compute_slope(h, subgraph.features, time_codes, block, parameters)
            h = torch.add(h[:, : block.num_outputs], slope, alpha=self.epsilon)
        return h.tanh()

    def _assemble_parameters(self) -> AttentionParameters:
        """Keys and values become linear maps of z = [edge features, neighbor's h, time code]."""
        from_features, from_time = self.event.tensor_split([-self.time_code.width], dim=2)
        key, value = (
            torch.cat([from_features, from_neighbor, from_time], dim=2)[:, None]
            for from_neighbor in (self.key, self.value)
        )
        identity = torch.eye(self.dim, dtype=key.dtype, device=key.device)
        antisymmetric = self.weight - self.weight.mT - self.gamma * identity
        return AttentionParameters(
            self.query, self.query_bias, key, value, antisymmetric, self.bias
        )


def _compute_slope(
    h: Tensor,
    edge_features: Tensor,
    time_codes: Tensor,
    block: MessageBlock,
    parameters: AttentionParameters,
) -> Tensor:
    """tanh(A h + Phi(h) + b), (trial, output node, dim). See `AttentionLayer` for the shapes."""
    is_large = len(h) * parameters.key.shape[-1] >= _MIN_FUSED_WIDTH
    if has_fused_kernel(h) and is_large and block.num_connected:
        index = block.kernel_index
        return apply_fused_attention(h, edge_features, time_codes, index, None, parameters)
    query, query_bias, key, value, antisymmetric, bias = parameters
    h_self = h[:, : block.num_outputs]
    features = block.select_features(edge_features).expand(len(h), -1, -1, -1)
    h_neighbors = gather_rows(h, block.neighbor_index, axis=1)
    z = torch.cat([features, h_neighbors, time_codes[:, : block.num_connected]], dim=3)
    queries = h_self[:, block.num_isolated :] @ query.mT + query_bias[:, None]
    scores = (z * (queries @ key[:, 0])[:, :, None]).sum(dim=3) / h.shape[2] ** 0.5
    weights = apply_masked_softmax(scores, block.valid_mask)
    phi = (weights[..., None] * z).sum(dim=2) @ value[:, 0].mT
    phi = nn.functional.pad(phi, (0, 0, block.num_isolated, 0))
    return torch.tanh(h_self @ antisymmetric.mT + phi + bias[:, None])
