"""torch-geometric-temporal's layers, importable without its compiled dependency."""

import importlib
import sys
import types

from torch_geometric.typing import SparseTensor


def import_layers(family):
    """The module `torch_geometric_temporal.nn.<family>`."""
    # It imports torch_sparse for a type annotation alone.
    placeholder = types.ModuleType("torch_sparse")
    placeholder.SparseTensor = SparseTensor
    sys.modules.setdefault("torch_sparse", placeholder)
    return importlib.import_module(f"torch_geometric_temporal.nn.{family}")
