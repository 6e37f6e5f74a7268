"""What planning knows of a model's methods, from its source or from a class in memory."""

import ast
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import NamedTuple

from dygbench.types import FrozenModel

_INSPECTED_METHODS = ("__init__", "forward", "compute_loss", "refit", "embed_nodes")
_VARIADIC = "**"
_GRAPH_ARGUMENTS = {"edge_index", "edge_weight", "edge_attr", "graph"}
# The constructor's arguments that always come from the data, and never from a grid.
_DATA_ARGUMENTS = ("features", "nodes", "lags", "horizon", "graph_norm", "training_nodes", "stream")


class ModelSignature(FrozenModel):
    """The defaults describe a model of which nothing is known.

    Attributes:
        hyperparameters: The named parameters of `__init__` that a grid can set.
        takes_any_keyword: Whether `__init__` may accept further names.
        is_windowed: Whether it keeps no state, so that samples can come in any order.
        replaces_loss: Whether it defines a `compute_loss` that does not name `task_loss`.
        embeds_nodes: Whether it may define `embed_nodes`.
        reads_graph: Whether `forward` may receive the graph of a series or of snapshots.
    """

    hyperparameters: tuple[str, ...] = ()
    takes_any_keyword: bool = True
    is_windowed: bool = False
    replaces_loss: bool = False
    embeds_nodes: bool = True
    reads_graph: bool = True


class ClassOutline(NamedTuple):
    """One class of a method resolution order.

    Attributes:
        methods: The parameters of each of its own `_INSPECTED_METHODS`, with "**" for any keyword.
        windowed: Its own attribute `windowed`, if it sets one.
    """

    name: str
    methods: dict[str, list[str]]
    windowed: bool | None

    @classmethod
    def from_node(cls, node: ast.ClassDef) -> ClassOutline:
        methods, windowed = {}, None
        for statement in node.body:
            match statement:
                case ast.FunctionDef(name=name, args=args) if name in _INSPECTED_METHODS:
                    names = [each.arg for each in (*args.posonlyargs, *args.args, *args.kwonlyargs)]
                    methods[name] = names + [_VARIADIC] * bool(args.kwarg)
                case (
                    ast.Assign(targets=[ast.Name(id="windowed")], value=ast.Constant(value=value))
                    | ast.AnnAssign(target=ast.Name(id="windowed"), value=ast.Constant(value=value))
                ):
                    windowed = bool(value)
        return cls(node.name, methods, windowed)

    @classmethod
    def from_class(cls, model_class: type) -> ClassOutline:
        methods = {
            name: [
                _VARIADIC if parameter.kind is parameter.VAR_KEYWORD else parameter.name
                for parameter in inspect.signature(method).parameters.values()
                if parameter.kind is not parameter.VAR_POSITIONAL
            ]
            for name in _INSPECTED_METHODS
            if isinstance(method := vars(model_class).get(name), FunctionType)
        }
        return cls(model_class.__name__, methods, vars(model_class).get("windowed"))


def build_signature(outlines: Sequence[ClassOutline]) -> ModelSignature:
    """The signature of the class whose method resolution order is `outlines`."""
    methods = {name: names for each in reversed(outlines) for name, names in each.methods.items()}
    arguments, takes_any_keyword = [], True
    for names in (each.methods["__init__"] for each in outlines if "__init__" in each.methods):
        arguments += names[1:]
        if not (takes_any_keyword := _VARIADIC in names):
            break
    if "forward" in methods and all(each.name != "TrialModel" for each in outlines):
        is_windowed = "state" not in methods["forward"] and "refit" not in methods
        reads_graph = "refit" in methods or not _GRAPH_ARGUMENTS.isdisjoint(methods["forward"])
    else:
        reads_graph = True
        is_windowed = next((each.windowed for each in outlines if each.windowed is not None), False)
    return ModelSignature(
        hyperparameters=tuple(sorted({*arguments} - {_VARIADIC, *_DATA_ARGUMENTS})),
        takes_any_keyword=takes_any_keyword,
        is_windowed=is_windowed,
        reads_graph=reads_graph,
        replaces_loss="task_loss" not in methods.get("compute_loss", ["task_loss"]),
        # The base class's method only raises an error.
        embeds_nodes=any(
            "embed_nodes" in each.methods and each.name != "StreamTrialModel" for each in outlines
        ),
    )
