"""Presents any supported model class as one of the base classes in `models.base`.

`inspect_model_class` is the entry point, and the only code through which a class is inspected.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from dygbench.config.specs import TASK_SPECS
from dygbench.data.containers import Array
from dygbench.errors import ModelError
from dygbench.loaders.event_history import Past, Queries
from dygbench.loaders.filter_graph import FilterGraph
from dygbench.loaders.graph_window import GraphWindow
from dygbench.models.base import StreamTrialModel, TrialModel
from dygbench.models.hooks import (
    check_hook_output,
    check_hooks,
    defines_method,
    describe_output,
    list_hook_arguments,
)

FORWARD_ARGUMENTS = ("edge_index", "edge_weight", "edge_attr", "graph", "state")
DEFAULT_WINDOW_LAGS = 12
PAIR_SCORE_ARGUMENTS = ("source", "target", "source_nodes", "target_nodes")
# The arguments of `compute_loss` that only some tasks provide.
NODE_LOSS_ARGUMENTS = ("predictions", "targets", "weights")
LOGIT_LOSS_ARGUMENTS = ("positive_logits", "negative_logits")
LINK_LOSS_ARGUMENTS = (*LOGIT_LOSS_ARGUMENTS, "next_edges")
SEQUENCE_LOSS_ARGUMENTS = (
    "task_loss",
    "x",
    "embeddings",
    *NODE_LOSS_ARGUMENTS,
    *LINK_LOSS_ARGUMENTS,
)
STREAM_LOSS_ARGUMENTS = ("task_loss", "state", "past", "queries", *LOGIT_LOSS_ARGUMENTS)
_SEQUENCE_HOOKS = ("forward", "compute_loss", "score_pairs")
_STREAM_HOOKS = ("forward", "initial_state", "update", "embed_nodes", "compute_loss")


@dataclass(frozen=True)
class ModelInterface[Model: nn.Module]:
    """What a task needs to know of a model class before it instantiates it.

    Attributes:
        adapt: Converts an instance of the class to the base class.
        lags: The number of steps whose features make one input.
        has_lag_axis: Whether the model receives those along an axis, and not concatenated.
        uses_encoder: Whether the protocol's encoder precedes the model.
        has_memory: Whether an event model defines `update`.
        loss_arguments: The parameters of its `compute_loss`; None if it defines none.
        pair_arguments: The parameters of its `score_pairs`; None if it defines none.
    """

    adapt: Callable[[nn.Module], Model]
    lags: int = 1
    has_lag_axis: bool = False
    uses_encoder: bool = False
    has_memory: bool = False
    loss_arguments: tuple[str, ...] | None = None
    pair_arguments: tuple[str, ...] | None = None


def inspect_model_class[Model: nn.Module](
    model_class: type, base_class: type[Model], lags: int | None = None
) -> ModelInterface[Model]:
    """Validate `model_class`, and select the adapter that it needs.

    Args:
        model_class: A subclass of `base_class`, or a plain `torch.nn.Module`.
        base_class: `TrialModel` or `StreamTrialModel`.
        lags: The data set's `lags`, if it sets any.

    Raises:
        ModelError: The class does not implement the interface, or has a method that is ignored.
    """
    name = getattr(model_class, "__name__", model_class)
    if not (isinstance(model_class, type) and issubclass(model_class, nn.Module)):
        raise ModelError(f"{name} must be a subclass of torch.nn.Module.")
    forward = getattr(model_class, "forward", None)
    tasks = getattr(model_class, "tasks", TASK_SPECS)
    needs_forward = not all(TASK_SPECS[task].needs_node_embeddings for task in tasks)
    if needs_forward and forward in (
        nn.Module.forward,
        TrialModel.forward,
        StreamTrialModel.forward,
    ):
        raise ModelError(f"{name} has no `forward`.")
    is_plain = not issubclass(model_class, base_class)
    interface: ModelInterface[Any]
    if base_class is StreamTrialModel:
        check_hooks(model_class, _STREAM_HOOKS)
        adapt = StreamModuleAdapter if is_plain else _keep_model
        interface = ModelInterface(
            adapt,
            has_memory=defines_method(model_class, "update"),
            loss_arguments=list_hook_arguments(model_class, "compute_loss", STREAM_LOSS_ARGUMENTS),
        )
        return cast(ModelInterface[Model], interface)
    if is_plain:
        check_hooks(model_class, (*_SEQUENCE_HOOKS, "make_decoder"))
        interface = _inspect_sequence_module(model_class, lags)
    else:
        check_hooks(model_class, (*_SEQUENCE_HOOKS, "build_decoder"))
        trial_class = cast(type[TrialModel[object]], model_class)
        num_lags = lags or (DEFAULT_WINDOW_LAGS if trial_class.windowed else 1)
        interface = ModelInterface(_keep_model, num_lags, uses_encoder=trial_class.encoded)
    interface = replace(
        interface,
        loss_arguments=list_hook_arguments(model_class, "compute_loss", SEQUENCE_LOSS_ARGUMENTS),
        pair_arguments=list_hook_arguments(model_class, "score_pairs", PAIR_SCORE_ARGUMENTS),
    )
    return cast(ModelInterface[Model], interface)


def _keep_model(model: nn.Module) -> nn.Module:
    return model


def _inspect_sequence_module(
    module_class: type[nn.Module], lags: int | None
) -> ModelInterface[TrialModel[Any]]:
    arguments = _list_forward_arguments(module_class)
    if "state" in arguments:
        return ModelInterface(
            lambda module: RecurrentAdapter(module, arguments),
            lags or 1,
            uses_encoder=getattr(module_class, "encoded", not _has_decoder(module_class)),
        )
    num_lags = lags or DEFAULT_WINDOW_LAGS
    return ModelInterface(
        lambda module: WindowAdapter(module, arguments, num_lags),
        num_lags,
        has_lag_axis=True,
    )


def _list_forward_arguments(module_class: type[nn.Module]) -> list[str]:
    """Those of `FORWARD_ARGUMENTS` that `forward` names after the features."""
    name = module_class.__name__
    parameters = list(inspect.signature(module_class.forward).parameters.values())[2:]
    for parameter in parameters:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        is_required = parameter.default is parameter.empty and not is_variadic
        if is_required and parameter.name not in FORWARD_ARGUMENTS:
            raise ModelError(
                f"{name}.forward asks for `{parameter.name}`. On series and snapshots it receives "
                f"the features, then any of these that it names: {', '.join(FORWARD_ARGUMENTS)}."
            )
    arguments = [parameter.name for parameter in parameters if parameter.name in FORWARD_ARGUMENTS]
    if getattr(module_class, "many_steps", False):
        if _has_optional_edge_attr(module_class):
            arguments.remove("edge_attr")
        if {"edge_index", "edge_weight", "edge_attr"} & {*arguments}:
            raise ModelError(
                f"{name} takes `many_steps`, which have no single edge list: use `graph`."
            )
    return arguments


def _has_optional_edge_attr(module_class: type[nn.Module]) -> bool:
    parameter = inspect.signature(module_class.forward).parameters.get("edge_attr")
    return parameter is not None and parameter.default is not parameter.empty


def _has_decoder(module: object) -> bool:
    return hasattr(module, "make_decoder")


def _call_loss_hook(module: Any, arguments: dict[str, Any]) -> Tensor:
    """Call a plain module's `compute_loss` without the trial axis, and add it to the result."""
    for name, value in arguments.items():
        if name in ("task_loss", *LOGIT_LOSS_ARGUMENTS):
            arguments[name] = value[0]
        elif name in ("x", "embeddings", *NODE_LOSS_ARGUMENTS):
            arguments[name] = value[:, 0].mT
    return check_hook_output(module, "compute_loss", module.compute_loss(**arguments), ())[None]


class ModuleAdapter[State](TrialModel[State]):
    """A plain module for series and snapshots. Its tensors have no trial axis."""

    node_axis = 0
    has_trial_axis = False
    can_skip_nodes = False

    def __init__(self, module: Any, arguments: list[str]) -> None:
        super().__init__()
        self.module, self.arguments = module, arguments
        self._has_optional_edge_attr = _has_optional_edge_attr(type(module))
        self.many_steps = getattr(module, "many_steps", False)
        self.can_cache_embeddings = _has_decoder(module)
        self.rectified = getattr(module, "rectified", not _has_decoder(module))
        self.has_head = getattr(module, "has_head", False)

    def compute_loss(self, **arguments: Tensor) -> Tensor:
        return _call_loss_hook(self.module, arguments)

    def score_pairs(self, **arguments: Tensor) -> Tensor:
        arguments = {
            name: value if name.endswith("_nodes") else value[0]
            for name, value in arguments.items()
        }
        shape = next(iter(arguments.values())).shape[:1]
        logits = self.module.score_pairs(**arguments)
        return check_hook_output(self.module, "score_pairs", logits, shape)[None]

    def build_decoder(self) -> nn.Module:
        if _has_decoder(self.module):
            return DecoderAdapter(self.module.make_decoder())
        return super().build_decoder()

    def _call_module(
        self, x: Tensor, graphs: GraphWindow, positions: range, state: object = None
    ) -> object:
        values = {"state": state}
        if "graph" in self.arguments:
            values["graph"] = FilterGraph(graphs, positions)
        if "edge_index" in self.arguments or "edge_weight" in self.arguments:
            values["edge_index"], values["edge_weight"] = graphs.get_edge_tensors(positions[0])
        if "edge_attr" in self.arguments:
            assert graphs.sequence is not None
            if graphs.sequence.edge_features is not None or not self._has_optional_edge_attr:
                values["edge_attr"] = graphs.get_edge_features(positions[0])
        return self.module(x, **{name: values[name] for name in self.arguments if name in values})

    def _check_embeddings(self, output: object, **sizes: int) -> Tensor:
        has_horizon_axis = isinstance(output, Tensor) and output.dim() == len(sizes) + 2
        result: Any = output
        if self.has_head and has_horizon_axis:  # (..., horizon, node, channel)
            result = result.transpose(-3, -2).flatten(-2)
        if isinstance(result, Tensor) and result.shape[:-1] == tuple(sizes.values()):
            return result
        content, axis = ("predictions", "outputs") if self.has_head else ("embeddings", "dim")
        hint = " If that is a forecast, set `has_head = True`." * has_horizon_axis
        raise ModelError(
            f"{type(self.module).__name__}.forward must give {content} of shape "
            f"({', '.join(sizes)}, {axis}), here ({', '.join(map(str, sizes.values()))}, {axis}), "
            f"but gave {describe_output(output)}.{'' if self.has_head else hint}"
        )


class RecurrentAdapter(ModuleAdapter[object]):
    """A module with a `state` gets x (node, feature); with `many_steps`, (step, node, feature)."""

    def __init__(self, module: nn.Module, arguments: list[str]) -> None:
        super().__init__(module, arguments)
        self.node_state = getattr(module, "node_state", True)

    def forward(self, x: Tensor, graphs: GraphWindow, state: object) -> tuple[Tensor, object]:
        x = x[:, 0].mT  # (step, node, feature)
        num_steps, num_nodes, _ = x.shape
        if self.many_steps:
            output, state = self._call_recurrent(x, graphs, range(num_steps), state)
            return self._check_embeddings(output, step=num_steps, node=num_nodes).mT[:, None], state
        outputs = []
        for step, features in enumerate(x.contiguous()):
            output, state = self._call_recurrent(features, graphs, range(step, step + 1), state)
            outputs.append(self._check_embeddings(output, node=num_nodes))
        return torch.stack(outputs).mT[:, None], state

    def _call_recurrent(
        self, x: Tensor, graphs: GraphWindow, positions: range, state: object
    ) -> tuple[object, object]:
        result = self._call_module(x, graphs, positions, state)
        if not isinstance(result, tuple) or len(result) != 2:
            name = type(self.module).__name__
            raise ModelError(f"{name}.forward takes a `state`: it must return (embeddings, state).")
        return result


class WindowAdapter(ModuleAdapter[None]):
    """A module without a `state` gets x (sample, lag, node, feature).

    With `many_steps`, overlapping samples are merged into consecutive steps: (step, node, feature).
    """

    node_state = False
    windowed = True

    def __init__(self, module: nn.Module, arguments: list[str], lags: int) -> None:
        super().__init__(module, arguments)
        self.lags = lags

    def forward(self, x: Tensor, graphs: GraphWindow, state: None) -> tuple[Tensor, None]:
        samples = x[:, 0].unflatten(1, (self.lags, -1)).mT
        assert graphs.sequence is not None
        outputs = []
        can_merge = not (self.many_steps and self.is_shuffled and self.training)
        batches = [samples] if graphs.sequence.static and can_merge else samples.split(1)
        for step, batch in enumerate(batches):
            inputs = torch.cat([batch[0, :-1], batch[:, -1]]) if self.many_steps else batch
            output = self._call_module(inputs.contiguous(), graphs, range(step, step + 1))
            outputs.append(self._check_embeddings(output, sample=len(batch), node=x.shape[3]))
        return torch.cat(outputs).mT[:, None], None


class DecoderAdapter(nn.Module):
    """Passes embeddings (step, 1, dim, node) to a plain decoder as (step, node, dim)."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.takes_indices = "node_indices" in inspect.signature(module.forward).parameters

    def forward(self, embeddings: Tensor, rows: Array | None) -> Tensor:
        """`rows` are the embeddings' nodes; None for all nodes."""
        arguments = {}
        if self.takes_indices:
            indices = None if rows is None else torch.as_tensor(rows, device=embeddings.device)
            arguments["node_indices"] = indices
        return self.module(embeddings[:, 0].mT, **arguments).mT[:, None]


class StreamModuleAdapter(StreamTrialModel[object]):
    """A plain module for events. Its parameters keep their names, without the prefix `module.`."""

    has_trial_axis = False

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        self._hooks = {name for name in _STREAM_HOOKS if defines_method(type(module), name)}

    def initial_state(self) -> object:
        return self.module.initial_state() if "initial_state" in self._hooks else None

    def update(self, state: object, past: Past) -> object:
        return self.module.update(state, past) if "update" in self._hooks else state

    def forward(self, state: object, past: Past, queries: Queries) -> Tensor:
        logits = self.module(state, past, queries)
        return check_logits(self.module, logits, queries.candidates.shape)[None]

    def embed_nodes(self, state: object, past: Past, nodes: Tensor, times: Tensor) -> Tensor:
        """The module returns (node, width), or (1, node, width)."""
        if "embed_nodes" not in self._hooks:
            raise ModelError(f"{type(self.module).__name__} does not define `embed_nodes`.")
        embeddings = self.module.embed_nodes(state, past, nodes, times)
        return embeddings[None] if embeddings.dim() == 2 else embeddings

    def compute_loss(self, **arguments: object) -> Tensor:
        return _call_loss_hook(self.module, arguments)

    def count_trials(self) -> int:
        return 1

    def attach_head(self, head: nn.Module) -> None:
        self.task_head = self.module.task_head = head

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, nn.Module]]:
        return self.module.named_modules(*args, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.module.state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.module.load_state_dict(*args, **kwargs)


def check_logits(model: nn.Module, logits: object, expected_shape: tuple[int, ...]) -> Tensor:
    if not isinstance(logits, Tensor) or logits.shape != expected_shape:
        raise ModelError(
            f"{type(model).__name__}: `forward` must return one logit per candidate, a tensor of "
            f"shape {tuple(expected_shape)} here, not {describe_output(logits)}."
        )
    return logits
