"""GCRN with a GRU (Seo, Defferrard, Vandergheynst and Bresson, 2018)."""

from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphGRU
from dygbench.models.blocks.filters import Chebyshev


class GCRNGRU(TrialModel):
    """A GRU in which each gate is Cheb(X) + Cheb(H)."""

    label = "GCRN-GRU"
    kinds = ("series",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [1, 2, 4, 8],
        "k": [1, 2, 3],
        "normalization": ["none", "sym", "rw"],
    }
    irrelevant = {"normalization": {"k": 1}}

    def __init__(self, features: int, dim: int, k: int, normalization: str = "sym") -> None:
        super().__init__()
        self.dim = dim
        chebyshev = Chebyshev(k, normalization)
        self.gru = GraphGRU(features, dim, input_filter=chebyshev, state_filter=chebyshev)

    def forward(self, x: Tensor, graphs: GraphWindow, h: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.gru.forward(x, graphs, h)
