"""ASTGCN (Guo, Lin, Feng, Song and Wan, "Attention Based Spatial-Temporal Graph Convolutional
Networks for Traffic Flow Forecasting", AAAI 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from dygbench.errors import ModelError
from dygbench.loaders.filter_graph import FilterGraph
from dygbench.models.blocks.filters import Chebyshev
from dygbench.ops.dense import DenseLinear, apply_dense

NUM_BLOCKS = 2
MAX_NODES = 2000  # PeMS07 has 883


class ASTGCN(nn.Module):
    """Blocks of temporal attention, spatial attention, a Chebyshev convolution whose terms the
    latter weights, and a temporal convolution; then a linear map of all the steps.

    Departures: it has only the component for recent steps, not the daily and weekly ones. As in
    torch-geometric-temporal, the temporal attention acts only on the spatial attention's input.
    """

    label = "ASTGCN"
    kinds = ("series",)
    grid = {"lr": [1e-2, 1e-3], "weight_decay": [1e-4], "dim": [16, 32], "k": [3]}

    def __init__(self, features: int, nodes: int, lags: int, dim: int, k: int) -> None:
        super().__init__()
        if nodes > MAX_NODES:
            raise ModelError(
                f"ASTGCN has weights for every pair of nodes, and takes at most {MAX_NODES:,} "
                f"nodes; the data has {nodes:,}."
            )
        self.chebyshev = Chebyshev(k, "sym")
        self.blocks = nn.ModuleList(
            ASTGCNBlock(dim if depth else features, nodes, lags, dim, k)
            for depth in range(NUM_BLOCKS)
        )
        self.output = DenseLinear(lags * dim, dim)

    def forward(self, x: Tensor, graph: FilterGraph) -> Tensor:
        identity = torch.eye(x.shape[2], dtype=x.dtype, device=x.device)
        polynomials = graph.terms(self.chebyshev, identity)  # each (target, source)
        x = x.transpose(1, 2).contiguous()  # (sample, node, lag, feature)
        for block in self.blocks:
            x = block(x, polynomials)
        return self.output(x.flatten(2))


class ASTGCNBlock(nn.Module):
    """Maps (sample, node, lag, feature) to (sample, node, lag, dim)."""

    def __init__(self, features: int, nodes: int, lags: int, dim: int, k: int) -> None:
        super().__init__()
        self.temporal = AxisAttention(lags, nodes, features)
        self.spatial = AxisAttention(nodes, lags, features)
        self.theta = DenseLinear(k * features, dim)
        self.convolution = DenseLinear(dim, 3 * dim, bias=False)
        self.residual = DenseLinear(features, dim)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor, polynomials: list[Tensor]) -> Tensor:
        temporal, spatial = self.temporal, self.spatial
        keys = apply_dense(x, torch.stack([temporal.key, spatial.key])).unbind(
            -1
        )  # (sample, node, lag)
        temporal_attention = temporal((temporal.query @ x.flatten(2)).view_as(x[:, 0]), keys[0])
        # The attention is linear in x, so it is applied to the projections instead of to x.
        pooled = torch.einsum("bs,bnsf->bnf", spatial.query @ temporal_attention, x)
        # (sample, target, source)
        spatial_attention = spatial(pooled, temporal_attention @ keys[1].mT)

        # T_0 is the identity, so only the diagonal of the attention remains in its term.
        terms = [spatial_attention.diagonal(dim1=1, dim2=2)[..., None, None] * x]
        for polynomial in polynomials[1:]:
            terms.append(((spatial_attention * polynomial) @ x.flatten(2)).view_as(x))
        h = self.theta(torch.cat(terms, -1)).relu()
        # The temporal convolution has three taps; `pad` shifts the outer two by one lag.
        previous, current, following = self.convolution(h).chunk(3, -1)
        shifted = pad(previous, (0, 0, 1, -1)) + pad(following, (0, 0, -1, 1))
        return self.norm((shifted + current + self.residual(x)).relu())


class AxisAttention(nn.Module):
    """softmax(V sigmoid((X w_1) W_2 (w_3 X)' + b)) among `size` lags or nodes, transposed.

    The caller projects X: `query` is w_1, along the other axis, and `key` is w_3.
    """

    def __init__(self, size: int, other_size: int, features: int) -> None:
        super().__init__()
        self.query = _init_parameter(other_size)
        self.bilinear = _init_parameter(features, other_size)
        self.key = _init_parameter(features)
        self.bias = _init_parameter(size, size)
        self.mixing = _init_parameter(size, size)

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """From (sample, size, feature) and (sample, other, size); each row sums to 1."""
        scores = torch.baddbmm(self.bias, keys.mT, (queries @ self.bilinear).mT).sigmoid()
        return apply_dense(scores, self.mixing).softmax(dim=-1)


def _init_parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) * shape[-1] ** -0.5)
