"""STID (Shao, Zhang, Wang, Wei and Xu, "Spatial-Temporal Identity: A Simple yet Effective Baseline
for Multivariate Time Series Forecasting", CIKM 2022)."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from dygbench.loaders.clock import ClockReader
from dygbench.models.blocks.dropout import Dropout
from dygbench.ops.dense import DenseLinear, apply_dense


class STID(nn.Module):
    """A residual MLP on a node's window and on learned vectors of the node, the last step's time
    of day and its weekday, each `dim` wide. It uses no graph.

    Departures: it has a vector for the time of day or the weekday only if the data set's `clock`
    lists it. Time slots are rounded, where the authors' code truncates them.
    """

    label = "STID"
    kinds = ("series",)
    grid = {"lr": [2e-3], "weight_decay": [1e-4], "dim": [32], "layers": [3], "dropout": [0.15]}
    training_defaults = {
        "shuffle": True,
        "batch_size": 64,
        "grad_clip": 5,
        "scheduler": {"name": "multi_step", "milestones": [1, 50, 80], "gamma": 0.5},
    }
    has_head = True

    def __init__(
        self,
        features: int,
        nodes: int,
        lags: int,
        outputs: int,
        clock: ClockReader,
        dim: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.clock, self.num_channels = clock, features - clock.num_features
        self.input = DenseLinear(lags * self.num_channels, dim)
        self.node_table = _init_table(nodes, dim)
        self.slot_table = _init_table(clock.num_slots, dim) if clock.has_time_of_day else None
        self.weekday_table = _init_table(7, dim) if clock.has_day_of_week else None
        width = (2 + clock.has_time_of_day + clock.has_day_of_week) * dim
        self.blocks = nn.ModuleList(
            nn.Sequential(
                DenseLinear(width, width), nn.ReLU(), Dropout(dropout), DenseLinear(width, width)
            )
            for _ in range(layers)
        )
        self.head = DenseLinear(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        """From (sample, lag, node, feature) to (sample, node, output)."""
        window = x[..., : self.num_channels].transpose(1, 2).flatten(2)
        parts, last_step = [self.input(window), self.node_table], x[:, -1, :1]
        if self.slot_table is not None:
            parts.append(self.slot_table[self.clock.get_time_slots(last_step)])
        if self.weekday_table is not None:
            parts.append(self.weekday_table[self.clock.get_weekdays(last_step)])
        h = torch.cat(torch.broadcast_tensors(*parts), dim=-1)
        if not self.blocks:
            return self.head(h)
        blocks: list[Any] = [*self.blocks]
        # The learned vectors are shared by all samples or all nodes, so each is projected once.
        first_layer, last_block = blocks[0][0], blocks[-1]
        weights = first_layer.weight.chunk(len(parts), dim=1)
        terms = [apply_dense(*pair) for pair in zip(parts, weights, strict=True)]
        hidden = sum(reversed(terms), start=first_layer.bias)  # the largest term is added last
        for block, next_block in pairwise(blocks):
            h = h + block[1:](hidden)
            hidden = next_block[0](h)
        # head(h + W a + b) = head(h) + (head's weight) (W a + b), a much narrower product.
        head_weight, last_layer = self.head.weight, last_block[3]
        weight, bias = head_weight @ last_layer.weight, head_weight @ last_layer.bias
        return self.head(h) + apply_dense(last_block[1:3](hidden), weight, bias)


def _init_table(num_rows: int, dim: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(num_rows, dim)))
