"""ROLAND (You, Du and Leskovec, "Graph Learning Framework for Dynamic Graphs", KDD 2022)."""

from torch import Tensor, nn

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.cells import GraphGRU
from dygbench.models.blocks.filters import GCN, propagate_window
from dygbench.models.blocks.trial import StackedLinear, init_glorot, stacked_matmul


class ROLAND(TrialModel):
    """Eq. 14. Each layer is H = GRU(relu(GCN(X) + skip(X)), H), and H is the next layer's X.

    Departures: the layers have no batch normalization and no edge features. It is trained like
    every other model here, without the live updates and the meta-learning of its paper.
    """

    label = "ROLAND"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "layers": [2],
    }

    def __init__(self, features: int, dim: int, layers: int) -> None:
        super().__init__()
        self.dim = dim
        self.layers = nn.ModuleList(ROLANDLayer(dim if i else features, dim) for i in range(layers))

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: list[Tensor] | None
    ) -> tuple[Tensor, list[Tensor]]:
        states = []
        for depth, layer in enumerate(self.layers):
            x, h = layer(x, graphs, None if state is None else state[depth])
            states.append(h)
        return x, states


class ROLANDLayer(nn.Module):
    """One layer, with the arguments and the results of `GraphGRU.forward`."""

    def __init__(self, features: int, dim: int) -> None:
        super().__init__()
        self.weight = init_glorot(features, dim, dim, features)
        self.skip = StackedLinear(features, dim)
        self.gru = GraphGRU(dim, dim)

    def forward(self, x: Tensor, graphs: GraphWindow, h: Tensor | None) -> tuple[Tensor, Tensor]:
        messages = stacked_matmul(self.weight, propagate_window(graphs.bind_filter(GCN()), x))
        return self.gru.forward((messages + self.skip(x)).relu_(), graphs, h)
