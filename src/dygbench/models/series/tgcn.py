"""T-GCN (Zhao et al., IEEE Transactions on Intelligent Transportation Systems, 2020)."""

from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphGRU
from dygbench.models.blocks.filters import GCN, propagate_window
from dygbench.models.blocks.trial import StackedLinear


class TGCN(TrialModel):
    """A GRU whose input is one linear GCN layer of X. The state is not convolved."""

    label = "TGCN"
    kinds = ("series",)
    grid = {"lr": [1e-2, 1e-3, 1e-4], "weight_decay": [1e-3, 1e-4], "dim": [1, 2, 4, 8]}

    def __init__(self, features: int, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.gcn = StackedLinear(features, dim)
        self.gru = GraphGRU(dim, dim)

    def forward(self, x: Tensor, graphs: GraphWindow, h: Tensor | None) -> tuple[Tensor, Tensor]:
        propagated = propagate_window(graphs.bind_filter(GCN()), x)
        return self.gru.forward(propagated, graphs, h, input_layer=self.gcn)
