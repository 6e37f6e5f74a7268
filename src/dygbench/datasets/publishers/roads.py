"""Road sensors whose readings are stored as arrays."""

import numpy as np

from dygbench.data.containers import TemporalGraph
from dygbench.io.archives import read_unpacked
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.graphs.adjacency import StaticGraph, read_adjacency
from dygbench.io.graphs.series import NodeObservations, assemble_series
from dygbench.io.options import record_attributes
from dygbench.io.pickles import StoredSparseMatrix, load_restricted_pickle


def read_traffic(context: ReadContext) -> TemporalGraph:
    """Of the hourly matrices only the first is used, as in the paper."""
    stored = load_restricted_pickle(context.get_path("edges"))[0]
    weights = stored.to_scipy() if isinstance(stored, StoredSparseMatrix) else np.asarray(stored)
    values = np.asarray(load_restricted_pickle(context.get_path()))
    graph = StaticGraph.from_matrix(weights, values.shape[1], context.get_path("edges"))
    observations = NodeObservations.from_dense(
        values, channels=("speed", "occupancy"), measured=(0, 1)
    )
    record_attributes(context, dict.fromkeys(observations.channels, "value"))
    context.record_column(context.get_path("edges"), "first matrix", "weight")
    context.record_column(
        context.get_path("edges"), "later matrices", f"{UNUSED}the graph is static"
    )
    return assemble_series(observations, graph, context)


def read_pems(context: ReadContext) -> TemporalGraph:
    """The target is the flow. Stations are numbered from 0 unless a file lists their ids."""
    with np.load(context.get_path(), allow_pickle=False) as archive:
        values = archive["data"]
    ids = read_unpacked(context.options.nodes).decode().split() if context.options.nodes else None
    channels = ("flow", "occupancy", "speed")[: values.shape[2]]
    observations = NodeObservations.from_dense(values, ids, channels=channels)
    record_attributes(context, dict.fromkeys(channels, "covariates") | {"flow": "value"})
    if context.options.nodes:
        context.record_column(context.options.nodes, "#0", "node")
    return assemble_series(observations, read_adjacency(observations.node_ids, context), context)
