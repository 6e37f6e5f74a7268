"""A series from a NumPy array, or from PyTorch Geometric Temporal's JSON."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from dygbench.data.containers import Array, SeriesData
from dygbench.errors import DataError
from dygbench.io.archives import iter_members, read_unpacked
from dygbench.io.context import ReadContext
from dygbench.io.graphs.adjacency import StaticGraph
from dygbench.io.graphs.series import NodeObservations
from dygbench.io.graphs.series_graph import build_series
from dygbench.io.options import record_attributes, refuse_table_options

_JSON_VALUE_KEYS = ("FX", "X", "block")


def read_numpy_series(context: ReadContext) -> SeriesData:
    """The file's only array with 2 or 3 dimensions, or the one called "data"."""
    path = context.get_path()
    refuse_table_options(context, applicable=("target",))
    try:
        with iter_members(path) as streams:
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(stream, allow_pickle=False)
                for name, stream in streams.items()
            }
        names = [name for name, array in arrays.items() if array.ndim in (2, 3)]
        names = ["data"] if "data" in arrays else names
        if len(names) != 1:
            shapes = {name: array.shape for name, array in arrays.items()}
            raise ValueError(f"its arrays are {shapes}; save the readings under the name 'data'")
        observations = _build_observations(arrays[names[0]], None, context)
    except (ValueError, EOFError, MemoryError) as error:
        raise DataError(f"{path} is not a NumPy file of readings: {error}.") from None
    record_attributes(context, {names[0]: "value"}, arrays)
    return build_series(observations, context)


def read_json_series(context: ReadContext) -> SeriesData:
    path = context.get_path()
    refuse_table_options(context, applicable=("target",))
    try:
        stored = json.loads(read_unpacked(path))
        if not isinstance(stored, dict):
            raise ValueError(f"it contains a {type(stored).__name__}, not an object")
        if "nodes" in stored and "links" in stored:
            observations, graph = parse_bus_stops(stored)
            observations = choose_target_channel(observations, context)
            names, roles = list(stored), {"nodes": "value", "links": "edges"}
        else:
            observations, names, roles = _parse_json_observations(stored, context)
            graph = _parse_json_graph(stored, len(observations.node_ids))
            roles |= {"edges": "edges", "weights": "weight"}
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{path} is not PyTorch Geometric Temporal's JSON: {cause}.") from None
    if context.options.edges is not None:
        roles = {name: role for name, role in roles.items() if role not in ("edges", "weight")}
    record_attributes(context, roles, names)
    return build_series(observations, context, graph)


def parse_bus_stops(stored: dict[str, Any]) -> tuple[NodeObservations, StaticGraph]:
    """The node-link JSON of the Montevideo bus data set."""
    node_indices = {node["bus_stop"]: index for index, node in enumerate(stored["nodes"])}
    links = stored["links"]
    graph = StaticGraph(
        np.array([node_indices[link["source"]] for link in links]),
        np.array([node_indices[link["target"]] for link in links]),
        np.array([link["weight"] for link in links]),
    )
    values = np.array([node["y"] for node in stored["nodes"]]).T
    observations = NodeObservations.from_dense(
        values, [str(stop) for stop in node_indices], channels=("boardings",)
    )
    return observations, graph


def choose_target_channel(observations: NodeObservations, context: ReadContext) -> NodeObservations:
    """Move the channel that `target` names to the front; by default the first is predicted."""
    target, channels = context.options.target or observations.channels[0], observations.channels
    if target not in channels:
        raise DataError(
            f"{context.get_path()}: `target` is {target!r}, "
            f"but the channels are {', '.join(channels)}."
        )
    if len(channels) > 1:
        context.add_note(
            context.get_path(), f"the `target` is {target}; the other channels are inputs."
        )
    order = np.argsort([name != target for name in channels], kind="stable")
    names = [channels[channel] for channel in order]
    return replace(observations, values=observations.values[:, :, order], channels=names)


def _build_observations(
    values: Array, node_ids: list[str] | None, context: ReadContext
) -> NodeObservations:
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise ValueError(
            f"the readings are {values.dtype} of shape {values.shape}, not numbers of shape "
            "(step, node) or (step, node, channel)"
        )
    if (np.abs(values) > np.finfo(np.float32).max).any():
        raise ValueError("some readings are infinite or exceed the range of float32")
    if node_ids is not None and not len(node_ids) == len(set(node_ids)) == values.shape[1]:
        raise ValueError(f"`node_ids` does not name each of the {values.shape[1]} nodes once")
    channels = tuple(f"x{index}" for index in range(values[0, 0].size))
    return choose_target_channel(
        NodeObservations.from_dense(values, node_ids, channels=channels), context
    )


def _parse_json_observations(
    stored: dict[str, Any], context: ReadContext
) -> tuple[NodeObservations, list[str], dict[str, str]]:
    """The observations, the attributes' names and their roles."""
    names = [name for name in stored if not name.isdigit()]
    if key := next((key for key in _JSON_VALUE_KEYS if key in stored), None):
        values, roles = stored[key], {key: "value"}
    elif "time_periods" in stored and "edges" in stored:
        steps = [stored[str(step)] for step in range(stored["time_periods"])]
        values, roles = [step["y"] for step in steps], {"y": "value", "time_periods": "step"}
        names += steps[0]
    else:
        raise ValueError(
            f"it has none of the keys {', '.join(_JSON_VALUE_KEYS)}, nor `time_periods` with one "
            "list of `edges` for all steps"
        )
    node_ids = None
    if indices := stored.get("node_ids"):
        if sorted(indices.values()) != list(range(len(indices))):
            raise ValueError("`node_ids` does not map the ids to the indices 0, 1, 2, ...")
        node_ids, roles = sorted(indices, key=indices.get), roles | {"node_ids": "node"}
    return _build_observations(np.array(values, np.float64), node_ids, context), names, roles


def _parse_json_graph(stored: dict[str, Any], node_count: int) -> StaticGraph:
    endpoints = np.array(stored.get("edges") or np.zeros((0, 2), np.int64))
    weight = np.array(stored.get("weights", np.ones(len(endpoints))), np.float64)
    if endpoints.shape[1:] != (2,) or not np.isin(endpoints, np.arange(node_count)).all():
        raise ValueError(f"`edges` is not a list of pairs of node indices below {node_count}")
    if weight.shape != (len(endpoints),) or not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError("`weights` is not one finite, non-negative number for each edge")
    return StaticGraph(endpoints[:, 0].astype(np.int64), endpoints[:, 1].astype(np.int64), weight)
