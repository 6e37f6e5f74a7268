"""Benchmarks of deep models for dynamic graphs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dygbench.api import fit, run

__version__ = "0.2.0"
__all__ = ["fit", "run"]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that a job or a command loads only what it needs."""
    if name in __all__:
        return getattr(import_module("dygbench.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
