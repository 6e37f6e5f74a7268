"""Layers with a trial axis. A layer is built for one trial, and the trainer stacks the trials."""

import math

import torch
from torch import Tensor, nn


def init_uniform(bound: float, *shape: int) -> nn.Parameter:
    """A parameter of shape (1, *shape), uniform between -`bound` and `bound`."""
    return nn.Parameter(torch.empty(1, *shape).uniform_(-bound, bound))


def init_glorot(fan_in: int, fan_out: int, *shape: int) -> nn.Parameter:
    """A parameter of shape (1, *shape), with Glorot's uniform initialization."""
    return init_uniform(math.sqrt(6 / (fan_in + fan_out)), *shape)


def stacked_matmul(weight: Tensor, x: Tensor) -> Tensor:
    """(trial, out, in) times (step, trial or 1, in, node) gives (step, trial, out, node)."""
    num_trials, out_features, in_features = weight.shape
    num_steps, num_input_trials, _, num_nodes = x.shape
    # Unlike `weight @ x`, this does not copy an `x` that all trials share.
    weights = weight.reshape(num_input_trials, -1, in_features).expand(num_steps, -1, -1, -1)
    product = torch.bmm(weights.flatten(0, 1), x.flatten(0, 1))
    return product.view(num_steps, num_trials, out_features, num_nodes)


class StackedLinear(nn.Module):
    """W x + b with the shapes of `stacked_matmul`, initialized like `torch.nn.Linear`."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.weight = init_uniform(in_features**-0.5, out_features, in_features)
        self.bias = init_uniform(in_features**-0.5, out_features, 1)

    def forward(self, x: Tensor) -> Tensor:
        return stacked_matmul(self.weight, x) + self.bias
