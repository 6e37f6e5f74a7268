"""Layers whose training must not depend on the nodes that occur only after the training split.

`training_nodes` is the constructor argument of that name: the indices of the nodes that occur in
the training split, or None if training computes no others.
"""

import torch
from torch import Tensor, nn

from dygbench.models.blocks.dropout import Dropout


class NodeDropout(Dropout):
    """Dropout on `training_nodes` along `node_axis`. The other nodes are unchanged."""

    training_nodes: Tensor | None

    def __init__(self, p: float, training_nodes: Tensor | None, node_axis: int) -> None:
        super().__init__(p)
        self.node_axis = node_axis
        self.register_buffer("training_nodes", training_nodes, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        axis, nodes = self.node_axis, self.training_nodes
        if nodes is None or not self.training:
            return super().forward(x)
        shape = list(x.shape)
        shape[axis] = len(nodes)
        scaled_mask = super().forward(x.new_ones(shape))
        return x * torch.ones_like(x).index_copy_(axis, nodes, scaled_mask)


class NodeBatchNorm(nn.BatchNorm1d):
    """Normalizes (step, node, `dim`) with the statistics of `training_nodes`, then dropout.

    Doing both selects those nodes once, which is faster than a `NodeDropout` after it.
    """

    training_nodes: Tensor | None

    def __init__(self, dim: int, training_nodes: Tensor | None, dropout: float = 0.0) -> None:
        super().__init__(dim)
        self.dropout = Dropout(dropout)
        self.register_buffer("training_nodes", training_nodes, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        rows, nodes = x.flatten(0, 1), self.training_nodes
        if nodes is None or not self.training:
            return self.dropout.forward(super().forward(rows)).view_as(x)
        # The other nodes have no edge and no target in training, so no gradient reaches them.
        with torch.no_grad():
            output = nn.functional.batch_norm(
                rows, self.running_mean, self.running_var, self.weight, self.bias
            )
        step_offsets = torch.arange(0, len(rows), x.shape[1], device=x.device)
        index = (step_offsets[:, None] + nodes).flatten()
        selected = self.dropout(super().forward(rows.index_select(0, index)))
        return output.detach().index_copy_(0, index, selected).view_as(x)
