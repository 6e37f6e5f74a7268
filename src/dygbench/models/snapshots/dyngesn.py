"""DynGESN (Micheli and Tortorella, Neurocomputing, 2022)."""

import torch
from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.filters import NeighborSum, propagate_window


class DynGESN(TrialModel):
    """h' = (1 - leakage) h + leakage tanh(W_in x + W_rec (sum of the neighbors' h)).

    Nothing in it is trained. W_rec has the spectral radius `sigma` / `graph_norm`, the latter being
    the geometric mean of the training snapshots' largest singular values.
    """

    label = "DynGESN"
    kinds = ("snapshots",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [8, 16, 32],
        "leakage": [0.1, 0.5, 0.9],
        "sigma": [0.1, 0.5, 0.9],
    }
    encoded = False
    input: Tensor
    recurrent: Tensor

    def __init__(
        self, features: int, graph_norm: float, dim: int, leakage: float, sigma: float
    ) -> None:
        super().__init__()
        self.dim, self.leakage = dim, leakage
        recurrent = torch.empty(dim, dim).uniform_(-1, 1)
        radius = torch.linalg.eigvals(recurrent).abs().max()
        self.register_buffer("recurrent", recurrent * sigma / graph_norm / radius)
        # Many standardized features would otherwise saturate the tanh.
        self.register_buffer("input", torch.empty(dim, features).uniform_(-1, 1) / features**0.5)

    def forward(self, x: Tensor, graphs: GraphWindow, h: Tensor | None) -> tuple[Tensor, Tensor]:
        projected = self.input @ x
        h = torch.zeros_like(projected[0]) if h is None else h
        outputs = []
        for step, x_t in enumerate(projected):
            neighbor_sum = graphs.select_step(step).bind_filter(NeighborSum())
            [h_neighbors] = propagate_window(neighbor_sum, h[None])
            h = torch.lerp(h, torch.tanh(x_t + self.recurrent @ h_neighbors), self.leakage)
            outputs.append(h)
        return torch.stack(outputs), h
