"""GC-LSTM (Chen, Wang and Xu, Applied Intelligence, 2022)."""

from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphLSTM, LSTMState
from dygbench.models.blocks.filters import Chebyshev


class GCLSTM(TrialModel):
    """An LSTM in which each gate is X W + Cheb(H).

    Its input is the node's features, not its row of the adjacency matrix. Only H is convolved, so
    the edges have no effect on nodes that exist for a single step.
    """

    label = "GCLSTM"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "k": [1, 2, 3],
        "normalization": ["none", "sym", "rw"],
    }
    irrelevant = {"normalization": {"k": 1}}

    def __init__(self, features: int, dim: int, k: int, normalization: str = "sym") -> None:
        super().__init__()
        self.dim = dim
        self.lstm = GraphLSTM(features, dim, state_filter=Chebyshev(k, normalization))

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: LSTMState | None
    ) -> tuple[Tensor, LSTMState]:
        return self.lstm.forward(x, graphs, state)
