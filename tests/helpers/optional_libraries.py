"""Imports the libraries that the manual wraps, but that dygbench does not require."""

import sys
from importlib.util import find_spec
from unittest.mock import Mock

import pytest
from torch_geometric.typing import SparseTensor

_COMPILED_EXTENSIONS = ("torch_sparse", "torch_scatter", "torch_scatter.utils")


class MissingExtension:
    """Satisfies an import, and fails if a layer calls one of the extension's functions."""

    SparseTensor = SparseTensor

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Mock(side_effect=ImportError(f"`{name}` needs a compiled extension of PyG"))


def import_optional_library(name):
    """Import `name`, or skip the test. The wrapped layers need none of its compiled extensions."""
    if find_spec(name) is None:
        pytest.skip(f"{name} is not installed")
    missing = [
        module
        for module in _COMPILED_EXTENSIONS
        if module not in sys.modules and find_spec(module.partition(".")[0]) is None
    ]
    sys.modules.update(dict.fromkeys(missing, MissingExtension()))
    try:
        pytest.importorskip(f"{name}.nn")
    except RuntimeError:  # tsl scripts calls of torch_scatter, unless PYTORCH_JIT=0
        if not missing:
            raise
        pytest.skip(f"{name} cannot be imported without {', '.join(missing)}")
    finally:
        for module in missing:
            del sys.modules[module]
