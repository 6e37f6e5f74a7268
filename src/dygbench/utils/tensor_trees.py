"""A model's state is a tree of tensors: None, a tensor, or tuples, lists and dicts of those."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def map_tensors(function: Callable[..., Tensor], tree: Any, *other_trees: Any) -> Any:
    """Apply `function` to each tensor of `tree` and the matching leaves of `other_trees`."""
    if isinstance(tree, Tensor):
        return function(tree, *other_trees)
    if isinstance(tree, dict):
        return {
            key: map_tensors(function, value, *(other_tree[key] for other_tree in other_trees))
            for key, value in tree.items()
        }
    if isinstance(tree, tuple | list):
        mapped = [map_tensors(function, *leaves) for leaves in zip(tree, *other_trees, strict=True)]
        return type(tree)(*mapped) if hasattr(tree, "_fields") else type(tree)(mapped)
    return tree
