"""A3T-GCN (Bai et al., ISPRS International Journal of Geo-Information, 2021)."""

import torch
from torch import Tensor

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.trial import StackedLinear, init_uniform, stacked_matmul
from dygbench.models.series.tgcn import TGCN


class A3TGCN(TrialModel):
    """TGCN with attention over each node's last `periods` hidden states.

    The attention weights are the softmax of v . tanh(W h + b) over those states. With one period,
    as in the published runs, it equals TGCN.
    """

    label = "A3TGCN"
    kinds = ("series",)
    grid = {
        "lr": [1e-2, 1e-3, 1e-4],
        "weight_decay": [1e-3, 1e-4],
        "dim": [1, 2, 4, 8],
        "periods": [4],
    }
    published_grid = {"periods": [1]}

    def __init__(self, features: int, dim: int, periods: int) -> None:
        super().__init__()
        self.dim, self.periods = dim, periods
        self.tgcn = TGCN(features, dim)
        if periods > 1:
            self.key = StackedLinear(dim, dim)
            self.query = init_uniform(dim**-0.5, 1, dim)

    def forward(
        self, x: Tensor, graphs: GraphWindow, state: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The state is the latest hidden states: (period, trial, dim, node)."""
        hidden, last = self.tgcn(x, graphs, None if state is None else state[-1])
        if self.periods == 1:
            return hidden, last[None]
        if state is None:
            state = hidden.new_zeros(self.periods - 1, *last.shape)
        hidden, num_steps = torch.cat([state, hidden]), len(x)
        scores = stacked_matmul(self.query, torch.tanh(self.key(hidden)))
        lags = [slice(lag, lag + num_steps) for lag in range(self.periods)]
        attention_weights = torch.stack([scores[lag] for lag in lags]).softmax(dim=0)
        context = attention_weights[0] * hidden[lags[0]]
        for weight, lag in zip(attention_weights[1:], lags[1:], strict=True):
            context = context.addcmul(weight, hidden[lag])
        return context, hidden[num_steps:].clone()
