"""A series from a user's observations and graph, with the nodes on which the two files agree."""

from itertools import compress

import numpy as np

from dygbench.data.containers import Array, SeriesData
from dygbench.errors import DataError
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.graphs.adjacency import StaticGraph, read_adjacency, refuse_edge_options
from dygbench.io.graphs.series import NodeObservations, assemble_series
from dygbench.io.graphs.series_checks import refuse_total_node
from dygbench.io.options import refuse_options
from dygbench.io.tabular.column_names import make_natural_sort_key
from dygbench.io.tabular.features import FeatureMatrix
from dygbench.io.tabular.node_ids import NodeIds


def build_series(
    observations: NodeObservations, context: ReadContext, graph: StaticGraph | None = None
) -> SeriesData:
    """`graph` is the one that the main file contains, if any; the option `edges` overrides it."""
    options = context.options
    is_kept = _mask_kept_nodes(observations, context)
    if not is_kept.all():
        observations = _drop_nodes(observations, is_kept, context)
    if graph is None or options.edges is not None:
        graph = read_adjacency(observations.node_ids, context, observations.file_ids)
    else:
        refuse_edge_options(context)
        graph = graph.select_nodes(is_kept)
    if observations.node_columns is None or graph.named_nodes is None:
        subject = "any but a table with a column per node and a graph with node ids"
        refuse_options(context, ("extra_columns",), subject)
    if graph.named_nodes is not None:
        observations, graph = _resolve_unnamed_nodes(observations, graph, context)
    result = assemble_series(observations, graph, context)
    is_selected = options.drop_nodes is not None or options.extra_columns == "nodes"
    if not (is_selected or (observations.node_columns and "value" in options.columns)):
        refuse_total_node(result, context.get_path())
    return result


def _mask_kept_nodes(observations: NodeObservations, context: ReadContext) -> Array:
    is_kept = np.ones(len(observations.node_ids), bool)
    if names := context.options.drop_nodes:
        nodes = NodeIds.from_values(names).find_indices_ignoring_case(observations.node_ids)
        if nodes.min() < 0:
            raise DataError(
                f"{context.get_path()}: `drop_nodes` lists {names[nodes.argmin()]!r}, which is "
                f"not a node ({', '.join(observations.node_ids[:3])}, ...)."
            )
        is_kept[nodes] = False
    return is_kept


def _drop_nodes(
    observations: NodeObservations, is_kept: Array, context: ReadContext
) -> NodeObservations:
    if not is_kept.any():
        raise DataError(f"{context.get_path()}: no node is left; see `drop_nodes`.")
    _assign_columns(observations, ~is_kept, f"{UNUSED}dropped node", context)
    context.add_note(
        context.get_path(), f"dropped the nodes {_format_nodes(observations, ~is_kept)}."
    )
    return observations.select_nodes(is_kept)


def _resolve_unnamed_nodes(
    observations: NodeObservations, graph: StaticGraph, context: ReadContext
) -> tuple[NodeObservations, StaticGraph]:
    """Apply `extra_columns` to the nodes that the graph's file does not name."""
    assert graph.named_nodes is not None
    is_named = np.isin(np.arange(len(observations.node_ids)), graph.named_nodes)
    if is_named.all():
        return observations, graph
    names, edges_name = _format_nodes(observations, ~is_named), context.get_path("edges").name
    role, is_wide = context.options.extra_columns, observations.node_columns is not None
    if not is_wide and not graph.is_edge_list:
        raise DataError(
            f"{context.get_path()}: node {names} has no coordinates or matrix row in {edges_name}. "
            "Add it there, or list it under `drop_nodes`."
        )
    is_listed = role is None and graph.is_edge_list and "value" in context.options.columns
    if not is_wide or role == "nodes" or is_listed:
        context.add_note(context.get_path(), f"the nodes {names} have no edges.")
        return observations, graph
    if role is None:
        raise DataError(
            f"{context.get_path()}: column {names} has no coordinates or edges in {edges_name}, "
            "so it may not be a node. Set `extra_columns` to `covariates` (inputs of every node), "
            "`drop`, or `nodes` (isolated nodes)."
        )
    if role == "drop":
        return _drop_nodes(observations, is_named, context), graph.select_nodes(is_named)
    _assign_columns(observations, ~is_named, "covariates", context)
    nodes = sorted(
        np.flatnonzero(~is_named),
        key=lambda node: make_natural_sort_key(observations.node_ids[node]),
    )
    values, channels = (
        observations.values[:, nodes, 0],
        [observations.node_ids[node] for node in nodes],
    )
    covariates = FeatureMatrix(values, channels, ())
    observations = observations.select_nodes(is_named).add_covariates(covariates, context)
    return observations, graph.select_nodes(is_named)


def _assign_columns(
    observations: NodeObservations, mask: Array, role: str, context: ReadContext
) -> None:
    for label in compress(observations.node_columns or [], mask):
        context.roles[context.get_path().name][label] = role


def _format_nodes(observations: NodeObservations, mask: Array) -> str:
    names = list(compress(observations.node_ids, mask))
    return ", ".join(map(repr, names[:5])) + (f", ... ({len(names):,})" if len(names) > 5 else "")
