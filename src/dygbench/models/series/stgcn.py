"""STGCN (Yu, Yin and Zhu, "Spatio-Temporal Graph Convolutional Networks", IJCAI 2018), Eq. 10."""

import torch
from torch import Tensor, nn

from dygbench.loaders.filter_graph import FilterGraph
from dygbench.models.blocks.filters import Chebyshev
from dygbench.ops.dense import DenseLinear, apply_dense

NUM_BLOCKS = 2
MAX_KERNEL_SIZE = 3


class STGCN(nn.Module):
    """Two blocks of gated temporal, Chebyshev and gated temporal convolutions, then a gated
    convolution over the remaining steps.

    No layer pads, so overlapping samples share their activations and each is computed once.

    Departures: the blocks end without the dropout of the authors' code, whose masks the samples
    would share. The kernel narrows if `lags` is below 9, and the protocol's readout predicts every
    step ahead at once, instead of one step repeatedly.
    """

    label = "STGCN"
    kinds = ("series",)
    grid = {"lr": [1e-2, 1e-3], "weight_decay": [1e-4], "dim": [32, 64], "k": [2, 3]}
    many_steps = True
    rectified = False

    def __init__(self, features: int, nodes: int, lags: int, dim: int, k: int) -> None:
        super().__init__()
        kernel = min(MAX_KERNEL_SIZE, 1 + (lags - 1) // (2 * NUM_BLOCKS))
        self.blocks = nn.ModuleList(
            STConvBlock(dim if depth else features, nodes, dim, kernel, k)
            for depth in range(NUM_BLOCKS)
        )
        self.output = GatedConvolution(dim, dim, lags - 2 * NUM_BLOCKS * (kernel - 1))

    def forward(self, x: Tensor, graph: FilterGraph) -> Tensor:
        for block in self.blocks:
            x = block(x, graph)
        return self.output(x)


class STConvBlock(nn.Module):
    """Maps (step, node, feature) to (step - 2 (kernel - 1), node, dim)."""

    def __init__(self, features: int, nodes: int, dim: int, kernel: int, k: int) -> None:
        super().__init__()
        bottleneck = max(dim // 4, 4)
        self.chebyshev = Chebyshev(k, "sym")
        self.first = GatedConvolution(features, dim, kernel)
        self.narrow = DenseLinear(dim, bottleneck)
        self.spatial = DenseLinear(k * bottleneck, bottleneck)
        self.second = GatedConvolution(bottleneck, dim, kernel)
        self.norm = nn.LayerNorm([nodes, dim])

    def forward(self, x: Tensor, graph: FilterGraph) -> Tensor:
        x = self.narrow(self.first(x))
        x = x + self.spatial(torch.cat(graph.terms(self.chebyshev, x), dim=-1))
        return self.norm(self.second(x.relu()))


class GatedConvolution(nn.Module):
    """(P + X) sigmoid(Q), where P and Q are convolutions over the `kernel` latest steps.

    X, the latest step, is padded with zeros or truncated to `dim` channels.
    """

    residual: Tensor

    def __init__(self, features: int, dim: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.convolution = nn.Linear(kernel * features, 2 * dim)
        # Added to the weights, the residual connection costs no pass over the activations.
        residual = torch.zeros(2 * dim, kernel * features)
        residual[:dim, -features:] = torch.eye(dim, features)
        self.register_buffer("residual", residual, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """From (step, node, feature) to (step - kernel + 1, node, dim)."""
        num_steps = len(x) - self.kernel + 1
        taps = torch.cat([x[tap : tap + num_steps] for tap in range(self.kernel)], dim=-1)
        weight = self.convolution.weight + self.residual
        return nn.functional.glu(apply_dense(taps, weight, self.convolution.bias))
