"""LRGCN (Li et al., KDD 2019)."""

from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphLSTM, LSTMState
from dygbench.models.blocks.filters import Relational


class LRGCN(TrialModel):
    """An LSTM in which each gate is R-GCN(X) + R-GCN(H), without the original's path embedding.

    The relations are the incoming and the outgoing edges of this and of the previous snapshot.
    """

    label = "LRGCN"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "bases": [None, 10, 30],
    }

    def __init__(self, features: int, dim: int, bases: int | None) -> None:
        super().__init__()
        self.dim = dim
        self.lstm = GraphLSTM(features, dim, Relational(), Relational(), bases)

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: LSTMState | None
    ) -> tuple[Tensor, LSTMState]:
        return self.lstm.forward(x, graphs, state)
