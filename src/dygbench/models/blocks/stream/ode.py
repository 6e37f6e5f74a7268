"""The continuous-time GRU without input, which evolves a state between two events."""

import torch
from torch import Tensor, nn

from dygbench.ops.gru_ode import integrate_gru_ode


class GRUODE(nn.Module):
    """dh/ds = duration x (1 - z) (g - h), for s from 0 to 1, by `num_steps` steps of RK4.

    r = sigmoid(W_r h), z = sigmoid(W_z h) and g = tanh(W_g (r h)). Each of `num_copies` copies has
    its own weights.
    """

    def __init__(self, num_copies: int, dim: int, num_steps: int) -> None:
        super().__init__()
        self.num_steps, bound = num_steps, dim**-0.5
        self.gates = nn.Parameter(torch.empty(num_copies, 2 * dim, dim).uniform_(-bound, bound))
        self.candidate = nn.Parameter(torch.empty(num_copies, dim, dim).uniform_(-bound, bound))

    def forward(self, h: Tensor, durations: Tensor) -> Tensor:
        """Evolve `h`, (row, copy, dim), for `durations`, (row,)."""
        h = h.permute(1, 2, 0)
        step_sizes = (durations / self.num_steps).expand(len(h), 1, -1)
        h = integrate_gru_ode(h, step_sizes, self.gates, self.candidate, self.num_steps)
        return h.permute(2, 0, 1)
