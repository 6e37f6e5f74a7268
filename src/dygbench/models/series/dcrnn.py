"""DCRNN (Li, Yu, Shahabi and Liu, ICLR 2018)."""

from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphGRU
from dygbench.models.blocks.filters import Diffusion


class DCRNN(TrialModel):
    """A GRU whose gates are diffusion convolutions of [X, H].

    Departure: it has no encoder-decoder. The forward and the reverse walk share the power 0.
    """

    label = "DCRNN"
    kinds = ("series",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [1, 2, 4, 8],
        "k": [1, 2, 3],
    }

    def __init__(self, features: int, dim: int, k: int) -> None:
        super().__init__()
        self.dim = dim
        self.gru = GraphGRU(features, dim, input_filter=Diffusion(k), state_filter=Diffusion(k))

    def forward(self, x: Tensor, graphs: GraphWindow, h: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.gru.forward(x, graphs, h)
