"""Separates a tree into its tensors and a hashable layout, from which it can be rebuilt."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import fields
from typing import Any, NamedTuple

import torch
from torch import Tensor

_VALUE_TYPES = (type(None), bool, int, float, str, range)


class TensorLayout(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype


class Constant:
    """A leaf that is not a tensor. Objects are compared by identity."""

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = (type(value), value if isinstance(value, _VALUE_TYPES) else id(value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class ContainerLayout(NamedTuple):
    """A tuple, list, dict or frozen dataclass. Only the last two have `keys`."""

    container_type: Any
    keys: tuple[Hashable, ...] | None
    children: tuple[Layout, ...]


type Layout = TensorLayout | Constant | ContainerLayout


def flatten_tree(tree: object) -> tuple[list[Tensor], Layout]:
    tensors: list[Tensor] = []

    def visit_node(node: Any) -> Layout:
        if isinstance(node, Tensor):
            tensors.append(node)
            return TensorLayout(node.shape, node.dtype)
        if isinstance(node, tuple | list):
            return ContainerLayout(type(node), None, tuple(map(visit_node, node)))
        if isinstance(node, dict):
            return ContainerLayout(dict, tuple(node), tuple(map(visit_node, node.values())))
        if getattr(getattr(type(node), "__dataclass_params__", None), "frozen", False):
            names, num_tensors = tuple(field.name for field in fields(node)), len(tensors)
            children = tuple(visit_node(getattr(node, name)) for name in names)
            if len(tensors) > num_tensors:
                return ContainerLayout(type(node), names, children)
        return Constant(node)

    return tensors, visit_node(tree)


def unflatten_tree(layout: Layout, tensors: Iterable[Tensor]) -> Any:
    """The inverse of `flatten_tree`. The shapes of `tensors` may differ from the layout's."""
    remaining = iter(tensors)

    def visit_node(node: Layout) -> Any:
        if isinstance(node, TensorLayout):
            return next(remaining)
        if isinstance(node, Constant):
            return node.value
        container_type, children = node.container_type, list(map(visit_node, node.children))
        if node.keys is not None:
            items: dict[Any, Any] = dict(zip(node.keys, children, strict=True))
            return items if container_type is dict else container_type(**items)
        is_named = hasattr(container_type, "_fields")
        return container_type(*children) if is_named else container_type(children)

    return visit_node(layout)


def iter_leaves(layout: Layout) -> Iterator[TensorLayout | Constant]:
    if isinstance(layout, ContainerLayout):
        for child in layout.children:
            yield from iter_leaves(child)
    else:
        yield layout
