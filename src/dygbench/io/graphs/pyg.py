"""A saved `TemporalData` or list of `Data`, loaded without running code."""

import io
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dygbench.data.containers import Array, TemporalGraph
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.graphs.adjacency import StaticGraph
from dygbench.io.graphs.edge_list import EdgeList, NodeList, assemble_graph
from dygbench.io.graphs.node_table import read_nodes
from dygbench.io.graphs.series import NodeObservations
from dygbench.io.graphs.series_arrays import choose_target_channel
from dygbench.io.graphs.series_graph import build_series
from dygbench.io.graphs.supervised_steps import align_targets
from dygbench.io.options import record_attributes, refuse_table_options
from dygbench.io.tabular.class_labels import ClassLabels, convert_class_indices
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.timestamps import Timestamps, parse_numeric_times
from dygbench.utils.library_warnings import ignore_jit_script_warning

with ignore_jit_script_warning():
    from torch_geometric import EdgeIndex, Index
    from torch_geometric.data import Data, TemporalData
    from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
    from torch_geometric.data.storage import GlobalStorage

_ALLOWED_CLASSES: list[Any] = [Data, TemporalData, GlobalStorage, DataEdgeAttr, DataTensorAttr]


def is_pyg_input(obj: Any) -> bool:
    """Whether `obj` is a `TemporalData`, or a non-empty list or tuple of `Data`."""
    if isinstance(obj, list | tuple):
        return bool(obj) and all(isinstance(step, Data) for step in obj)
    return isinstance(obj, TemporalData)


def serialize_pyg_input(obj: TemporalData | list[Data]) -> bytes:
    """The bytes of a file that `read_pyg` accepts. Equal objects give equal bytes."""
    buffer = io.BytesIO()
    if isinstance(obj, TemporalData):
        torch.save(TemporalData(**_copy_attributes(obj)), buffer)
    else:
        torch.save([Data(**_copy_attributes(step)) for step in obj], buffer)
    return buffer.getvalue()


def _copy_attributes(graph: Data | TemporalData) -> dict[str, Any]:
    """Compact CPU tensors. No other value is ever read, so 0 replaces it and keeps its name."""
    attributes: dict[str, Any] = {}
    for name, value in sorted(graph.to_dict().items()):
        if isinstance(value, EdgeIndex | Index):
            value = value.as_tensor()
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        # Pickle writes equal strings once only if they are one object.
        attributes[sys.intern(name)] = (
            value.detach().cpu().clone(memory_format=torch.contiguous_format) if is_dense else 0
        )
    return attributes


def read_pyg(context: ReadContext) -> TemporalGraph:
    path = context.get_path()
    stored = _load_weights_only(path, context)
    is_stream = isinstance(stored, TemporalData)
    applicable = ("target", "time_unit") if is_stream else ("target",)
    refuse_table_options(context, applicable, main_roles=("edge_features",))
    has_labels_in_file = context.has_event_labels or (
        not context.kind_spec.has_static_graph and context.options.nodes is None
    )
    if has_labels_in_file and context.options.target not in (None, "y"):
        raise DataError(f"{path}: `target` is {context.options.target!r}, but the labels are `y`.")
    nodes = read_nodes(context)
    try:
        if isinstance(stored, TemporalData):
            edges = _convert_stream(stored, context)
            edges = _attach_edge_features(edges, [stored], [len(edges.features)], context)
            return assemble_graph(edges, nodes, context)
        if isinstance(stored, list | tuple) and {type(step) for step in stored} == {Data}:
            if context.kind_spec.has_static_graph:
                return _convert_series(list(stored), context)
            edges = _convert_step_edges(list(stored))
            roles = _get_edge_roles(stored[0])
            if nodes is None and context.kind_spec.has_snapshots:
                nodes = _convert_step_nodes(list(stored), context)
                roles |= {"x": "node_features"} | (
                    {"y": "label"} if context.task_spec.has_node_labels else {}
                )
            record_attributes(context, roles, _list_attributes(list(stored)))
            edge_counts = np.bincount(edges.times.values, minlength=len(stored)).tolist()
            edges = _attach_edge_features(edges, list(stored), edge_counts, context)
            return assemble_graph(edges, nodes, context)
    except ValueError as error:
        raise DataError(f"{path}: {error}.") from None
    raise DataError(
        f"{path} contains a {type(stored).__name__}, not a TemporalData or list of Data."
    )


def _load_weights_only(path: Path, context: ReadContext) -> Any:
    try:
        with torch.serialization.safe_globals(_ALLOWED_CLASSES):
            return torch.load(context.get_readable(path), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError:
        raise DataError(
            f"{path} is corrupt, or contains objects that could run code. Write it with "
            "torch.save, from a TemporalData or a list of Data that contain only tensors."
        ) from None


def _get_array(graph: Any, name: str) -> Array:
    tensor = getattr(graph, name, None)
    if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
        raise ValueError(f"`{name}` is missing, or is not a dense tensor")
    return (tensor.double() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _get_matrix(graph: Any, name: str, row_count: int, missing_allowed: bool = False) -> Array:
    values = _get_array(graph, name).astype(np.float32)
    if values.shape[:1] != (row_count,):
        raise ValueError(f"`{name}` has the shape {values.shape}, but should have {row_count} rows")
    if (np.isinf(values) if missing_allowed else ~np.isfinite(values)).any():
        raise ValueError(f"`{name}` has values that are not finite")
    return values.reshape(row_count, int(np.prod(values.shape[1:])))


def _convert_stream(stream: TemporalData, context: ReadContext) -> EdgeList:
    source, target, times = (_get_array(stream, name) for name in ("src", "dst", "t"))
    if not (source.shape == target.shape == times.shape == (times.size,) and times.size):
        raise ValueError("`src`, `dst` and `t` must be vectors of one length, and not empty")
    event_count = len(times)
    roles = {"src": "source", "dst": "target", "t": "time"}
    roles |= {"msg": "features"} if context.kind_spec.is_stream else {}
    roles |= {"y": "label"} if context.has_event_labels else {}
    record_attributes(context, roles, _list_attributes([stream]))
    return EdgeList(
        source=NodeIds.from_values(source),
        target=NodeIds.from_values(target),
        times=parse_numeric_times(times, context.options.time_unit),
        features=_get_matrix(stream, "msg", event_count)
        if "msg" in stream
        else np.empty((event_count, 0), "f4"),
        labels=_convert_stream_labels(stream, context) if context.has_event_labels else None,
    )


def _attach_edge_features(
    edges: EdgeList, graphs: list[Any], edge_counts: list[int], context: ReadContext
) -> EdgeList:
    """Read the attributes under `edge_features`. `graphs` have `edge_counts` of the `edges`."""
    listed = context.options.columns.get("edge_features", [])
    blocks = []
    for name in map(str, listed if isinstance(listed, list) else [listed]):
        pairs = zip(graphs, edge_counts, strict=True)
        blocks.append(
            np.vstack([_get_matrix(graph, name, count) for graph, count in pairs if count])
        )
        context.record_column(context.get_path(), name, "edge_features")
    if not blocks:
        return edges
    return replace(edges, features=np.hstack(blocks), has_snapshot_features=True)


def _convert_stream_labels(stream: TemporalData, context: ReadContext) -> ClassLabels:
    labels = _get_matrix(stream, "y", len(_get_array(stream, "t")), missing_allowed=True)
    if labels.shape[1] != 1:
        raise ValueError("`y` must contain one class for each event")
    return convert_class_indices(labels[:, 0], context.get_path(), context)


def _list_attributes(graphs: list[Any]) -> list[str]:
    return sorted({name for graph in graphs for name in graph.keys()} - {"num_nodes"})  # noqa: SIM118


def _find_weight_attribute(step: Data) -> str | None:
    if "edge_weight" in step:
        return "edge_weight"
    has_one_column = "edge_attr" in step and _get_array(step, "edge_attr").shape[1:] in ((), (1,))
    return "edge_attr" if has_one_column else None


def _get_edge_roles(step: Data) -> dict[str, str]:
    name = _find_weight_attribute(step)
    return {"edge_index": "edges"} | ({name: "weight"} if name else {})


def _convert_step_graph(step: Data) -> StaticGraph:
    edge_index = _get_array(step, "edge_index")
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise ValueError(f"`edge_index` has the shape {edge_index.shape}, not (2, edges)")
    if edge_index.size and not 0 <= edge_index.min() <= edge_index.max() < (
        len(step.x) if "x" in step else np.inf
    ):
        raise ValueError("`edge_index` has a node index that is negative or has no row in `x`")
    weight = np.ones((edge_index.shape[1], 1), np.float32)
    if name := _find_weight_attribute(step):
        weight = _get_matrix(step, name, edge_index.shape[1])
    if weight.shape[1] != 1:
        raise ValueError(f"`edge_weight` has {weight.shape[1]} columns, not 1")
    if (weight < 0).any():
        raise ValueError("edge weights cannot be negative")
    return StaticGraph(edge_index[0].astype(np.int64), edge_index[1].astype(np.int64), weight[:, 0])


def _convert_step_edges(steps: list[Data]) -> EdgeList:
    graphs = [_convert_step_graph(step) for step in steps]
    weight = np.concatenate([graph.weight for graph in graphs])
    if not len(weight):
        raise ValueError("there are no edges")
    return EdgeList(
        source=NodeIds.from_values(np.concatenate([graph.source for graph in graphs])),
        target=NodeIds.from_values(np.concatenate([graph.target for graph in graphs])),
        times=Timestamps(np.repeat(np.arange(len(steps)), [len(graph.weight) for graph in graphs])),
        features=weight[:, None],
        weight=weight,
    )


def _convert_step_nodes(steps: list[Data], context: ReadContext) -> NodeList | None:
    has_features = any("x" in step for step in steps)
    if not has_features and not context.task_spec.has_node_labels:
        return None
    node_counts = [len(_get_array(step, "x" if has_features else "y")) for step in steps]

    def concatenate_steps(name: str) -> Array:
        step_sizes = zip(steps, node_counts, strict=True)
        return np.concatenate(
            [_get_matrix(step, name, num_nodes, name == "y") for step, num_nodes in step_sizes]
        )

    nodes = NodeList(
        node=NodeIds.from_values(
            np.concatenate([np.arange(num_nodes) for num_nodes in node_counts])
        ),
        times=Timestamps(np.repeat(np.arange(len(steps)), node_counts)),
        features=concatenate_steps("x") if has_features else None,
    )
    if not context.task_spec.has_node_labels:
        return nodes
    labels = concatenate_steps("y")
    if labels.shape[1] != 1:
        raise ValueError("`y` must contain one value or class for each node")
    if context.task_spec.has_numeric_targets:
        return replace(nodes, labels=labels[:, 0])
    class_labels = convert_class_indices(labels[:, 0], context.get_path(), context)
    return replace(nodes, **class_labels._asdict())


def _convert_series(steps: list[Data], context: ReadContext) -> TemporalGraph:
    num_nodes = len(_get_array(steps[0], "x"))
    values = np.stack([_get_matrix(step, "x", num_nodes, missing_allowed=True) for step in steps])
    graph = _get_static_graph(steps, context) if context.options.edges is None else None
    observations = NodeObservations.from_dense(
        values, channels=tuple(f"x{channel}" for channel in range(values.shape[2]))
    )
    aligned = None
    if any("y" in step for step in steps) and context.options.target in (None, "y"):
        targets = [_get_array(step, "y") for step in steps]
        # A `y` that never changes is a label of the nodes or the graph, not a forecast's target.
        if context.options.target or not all(np.array_equal(y, targets[0]) for y in targets):
            stacked = np.stack(
                [_get_matrix(step, "y", num_nodes, missing_allowed=True) for step in steps]
            )
            aligned = align_targets(observations, stacked, context)
    roles = {"x": "covariates", "y": "value"} if aligned else {"x": "value"}
    roles |= _get_edge_roles(steps[0]) if graph else {}
    record_attributes(context, roles, _list_attributes(steps))
    return build_series(aligned or choose_target_channel(observations, context), context, graph)


def _get_static_graph(steps: list[Data], context: ReadContext) -> StaticGraph:
    for name in _get_edge_roles(steps[0]):
        first = _get_array(steps[0], name)
        if all(name in step and np.array_equal(_get_array(step, name), first) for step in steps):
            continue
        if name == "edge_index":
            raise ValueError("the graph changes between steps, so its `kind` is snapshots")
        context.add_note(
            context.get_path(), f"`{name}` changes between steps; only the first is used."
        )
    return _convert_step_graph(steps[0])
