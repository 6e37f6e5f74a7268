"""The files that PyTorch Geometric Temporal distributes."""

import io
import json

import numpy as np

from dygbench.config.reader_options import NANOSECONDS, SECOND
from dygbench.data.containers import Array, TemporalGraph
from dygbench.io.archives import read_unpacked
from dygbench.io.context import ReadContext
from dygbench.io.graphs.adjacency import StaticGraph
from dygbench.io.graphs.edge_list import EdgeList, NodeList, assemble_graph
from dygbench.io.graphs.series import NodeObservations, assemble_series
from dygbench.io.graphs.series_arrays import parse_bus_stops
from dygbench.io.options import get_label_role, get_node_feature_role, record_attributes
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.timestamps import Timestamps

_DEGREE_CODES, _TRANSITIVITY_CODES = 5, 11


def read_montevideo(context: ReadContext) -> TemporalGraph:
    stored = json.loads(read_unpacked(context.get_path()))
    observations, graph = parse_bus_stops(stored)
    record_attributes(context, {"nodes": "value", "links": "edges"}, stored)
    return assemble_series(observations, graph, context)


def read_speed_archive(context: ReadContext) -> TemporalGraph:
    """METR-LA and PeMS-BAY. The second channel is the time of day, an input only."""
    values, weights = (
        np.load(
            io.BytesIO(read_unpacked(context.get_path(), context.publisher_options[name])),
            allow_pickle=False,
        )
        for name in ("values", "matrix")
    )
    matrix_name = context.publisher_options["matrix"]
    record_attributes(
        context, {"speed": "value", "time_of_day": "covariates", matrix_name: "weight"}
    )
    times = Timestamps(np.arange(len(values)), local=_unwrap_time_of_day(values[:, 0, 1]))
    observations = NodeObservations.from_dense(
        values, times=times, channels=("speed", "time_of_day")
    )
    return assemble_series(
        observations, StaticGraph.from_matrix(weights, values.shape[1], context.get_path()), context
    )


def _unwrap_time_of_day(day_fractions: Array) -> Array | None:
    """Wall-clock nanoseconds since the first midnight; None unless all values are in [0, 1)."""
    if not ((day_fractions >= 0) & (day_fractions < 1)).all():
        return None
    days = np.cumsum(np.diff(day_fractions, prepend=day_fractions[0]) < -0.5)
    seconds = np.round(day_fractions.astype(np.float64) * 86_400).astype(np.int64)
    return np.asarray(days * NANOSECONDS["d"] + seconds * SECOND)


def read_twitter_tennis(context: ReadContext) -> TemporalGraph:
    stored = json.loads(read_unpacked(context.get_path()))
    steps = [stored[str(step)] for step in range(stored["time_periods"])]
    names = np.array(sorted(stored["node_ids"], key=stored["node_ids"].get))
    endpoints = np.concatenate([step["edges"] for step in steps])
    weight = np.concatenate([step["weights"] for step in steps]).astype(np.float32)
    edges = EdgeList(
        source=NodeIds.from_values(names[endpoints[:, 0]]),
        target=NodeIds.from_values(names[endpoints[:, 1]]),
        times=Timestamps(np.repeat(np.arange(len(steps)), [len(step["edges"]) for step in steps])),
        features=weight[:, None],
        weight=weight,
    )
    roles = {
        "time_periods": "step",
        "node_ids": "node",
        "edges": "edges",
        "weights": "features" if context.kind_spec.is_stream else "weight",
        "X": get_node_feature_role(context),
        "y": get_label_role(context),
    }
    record_attributes(context, roles, [*(name for name in stored if not name.isdigit()), *steps[0]])
    if context.kind_spec.is_stream:
        return assemble_graph(edges, None, context)
    degree, transitivity = np.concatenate([step["X"] for step in steps]).T
    degree_code = np.minimum(np.ceil(np.log(degree + 1)), _DEGREE_CODES - 1).astype(int)
    one_hot = [
        np.eye(_DEGREE_CODES, dtype=np.float32)[degree_code],
        np.eye(_TRANSITIVITY_CODES, dtype=np.float32)[np.floor(10 * transitivity).astype(int)],
    ]
    nodes = NodeList(
        node=NodeIds.from_values(np.tile(names, len(steps))),
        times=Timestamps(np.repeat(np.arange(len(steps)), len(names))),
        features=np.hstack(one_hot),
        labels=np.log1p(np.concatenate([step["y"] for step in steps])),
    )
    return assemble_graph(edges, nodes, context)
