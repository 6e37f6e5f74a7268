"""tsl's Graph WaveNet and STID, as plain modules that dygbench trains.

tsl imports torch-sparse and torch-scatter, which have no wheels on PyPI, so it is not pinned:

    pip install --no-deps torch-spatiotemporal==0.9.5 einops
"""

import sys
import types
from unittest import mock

import torch
from torch import nn
from torch_geometric.typing import SparseTensor


def import_tsl_models():
    """On an edge list, these two models call neither compiled package."""

    def get_attribute(name):
        if name.startswith("__"):
            raise AttributeError(name)
        return SparseTensor if name == "SparseTensor" else None

    def compile_unless_sparse(function, script=torch.jit.script):
        return function if function.__name__.startswith("sparse_") else script(function)

    for name in ("torch_sparse", "torch_scatter", "torch_scatter.utils"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__getattr__ = get_attribute
    with mock.patch("torch.jit.script", compile_unless_sparse):
        from tsl.nn import models

    return models


tsl_models = import_tsl_models()


class GraphWaveNet(nn.Module):
    """With layer normalization, as ours. Its skip connections read all steps."""

    has_head = True

    def __init__(self, features, nodes, horizon, dim, layers, k, dropout):
        super().__init__()
        self.model = tsl_models.GraphWaveNetModel(
            features,
            1,
            horizon,
            hidden_size=dim,
            ff_size=8 * dim,
            n_layers=layers,
            spatial_kernel_size=k - 1,
            n_nodes=nodes,
            norm="layer",
            dropout=dropout,
        )

    def forward(self, x, edge_index, edge_weight):
        return self.model(x, edge_index, edge_weight)


class STID(nn.Module):
    has_head = True

    def __init__(self, features, nodes, lags, horizon, clock, dim, layers, dropout):
        super().__init__()
        self.clock, self.num_channels = clock, features - clock.num_features
        self.model = tsl_models.STIDModel(
            self.num_channels, nodes, lags, horizon, clock.num_slots, 1, dim, layers, dropout
        )

    def forward(self, x):
        slots = self.clock.get_time_slots(x[:, -1, :1])
        return self.model(x[..., : self.num_channels], slots)
