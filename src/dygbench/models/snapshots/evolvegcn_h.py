"""EvolveGCN-H (Pareja et al., AAAI 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.blocks.cells import GraphGRU
from dygbench.models.blocks.evolving import EvolvingGCN
from dygbench.models.blocks.trial import init_uniform, stacked_matmul


class EvolveGCNH(EvolvingGCN):
    """W_t = GRU(summary of X_t, W_(t-1)) and H_t = GCN(X_t; W_t), with one layer.

    The summary is the `dim` nodes with the highest projection on a learned direction, each
    weighted by the tanh of that score. Nodes that have not occurred yet are excluded.
    """

    label = "EvolveGCN-H"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "normalization": ["none", "sym"],
    }
    pools_nodes = True

    def __init__(self, features: int, dim: int, normalization: str) -> None:
        super().__init__(features, dim, normalization)
        self.spare_nodes = dim
        self.direction = init_uniform(features**-0.5, 1, features)
        self.gru = GraphGRU(num_features=features + dim, dim=features)

    def forward(
        self, x: Tensor, graphs: GraphWindow, weight: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        summary = self.summarize_nodes(x, graphs.mask_occurred())
        inputs = torch.cat([summary, self.make_column_codes(len(x))], dim=2)
        weights, weight = self.gru(inputs, graphs, self.initial if weight is None else weight)
        return self.apply_gcn(x, graphs, weights), weight

    def summarize_nodes(self, x: Tensor, occurred: Tensor | None) -> Tensor:
        """(step, trial, feature, dim), with zero columns if fewer than `dim` nodes qualify."""
        direction = normalize(self.direction, dim=2)
        k = min(self.dim, x.shape[3])
        with torch.no_grad():
            scores = stacked_matmul(direction, x)
            if occurred is not None:
                scores.masked_fill_(~occurred[:, None, None], -torch.inf)
            top_scores, top_index = scores.topk(k, dim=3)
        top_index = top_index.expand(-1, -1, x.shape[2], -1)
        top_x = x.expand(-1, len(direction), -1, -1).gather(3, top_index)
        if occurred is not None:
            top_x = top_x.masked_fill(top_scores.isneginf(), 0)
        return pad(top_x * stacked_matmul(direction, top_x).tanh(), (0, self.dim - k))
