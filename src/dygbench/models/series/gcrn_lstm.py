"""GCRN with an LSTM (Seo, Defferrard, Vandergheynst and Bresson, 2018)."""

from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphLSTM, LSTMState
from dygbench.models.blocks.filters import Chebyshev


class GCRNLSTM(TrialModel):
    """An LSTM with peepholes, in which each gate is Cheb(X) + Cheb(H).

    As in Gravina and Bacciu's Eq. 9, all three peepholes read the previous cell state.
    """

    label = "GCRN-LSTM"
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
        self.lstm = GraphLSTM(features, dim, chebyshev, chebyshev, peepholes=True)

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: LSTMState | None
    ) -> tuple[Tensor, LSTMState]:
        return self.lstm.forward(x, graphs, state)
