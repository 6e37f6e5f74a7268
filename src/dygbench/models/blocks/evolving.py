"""A GCN layer whose weight is the state of a recurrent cell."""

import torch
from torch import Tensor, nn

from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import TrialModel
from dygbench.models.blocks.filters import GCN, propagate_window
from dygbench.models.blocks.trial import init_glorot


class EvolvingGCN(TrialModel):
    """H_t = GCN(X_t) W_t + b, where a subclass's recurrent cell computes W_t.

    The cell treats the `dim` columns of W, (feature, dim), as it would treat nodes.
    """

    node_state = False

    def __init__(self, features: int, dim: int, normalization: str) -> None:
        super().__init__()
        self.dim, self.filter = dim, GCN(normalization)
        self.initial = init_glorot(features, dim, features, dim)
        self.bias = nn.Parameter(torch.zeros(1, dim, 1))

    def make_column_codes(self, num_steps: int) -> Tensor:
        """One-hot inputs (step, trial, dim, dim), which give each column its own biases.

        Without them, all columns would converge to the same value.
        """
        codes = torch.eye(self.dim, dtype=self.bias.dtype, device=self.bias.device)
        return codes.expand(num_steps, len(self.bias), -1, -1)

    def apply_gcn(self, x: Tensor, graphs: GraphWindow, weights: Tensor) -> Tensor:
        """H (step, trial, dim, node), from `x` and `weights` (step, trial, feature, dim)."""
        propagated = propagate_window(graphs.bind_filter(self.filter), x)
        num_steps, num_input_trials, _, num_nodes = x.shape
        # [W', b] [X; 1] is one product, which reads an X that all trials share only once.
        affine = torch.cat([weights.mT, self.bias.expand(num_steps, -1, -1, -1)], dim=3)
        operand = torch.cat([propagated, torch.ones_like(x[:, :, :1])], dim=2)
        product = affine.view(num_steps, num_input_trials, -1, operand.shape[2]) @ operand
        return product.view(num_steps, -1, self.dim, num_nodes)
