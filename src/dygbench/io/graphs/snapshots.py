"""Snapshots from timed edges and node rows."""

from dataclasses import replace

import numpy as np

from dygbench.data.containers import (
    Array,
    NodeRows,
    SnapshotData,
    counts_to_ptr,
    ptr_to_group_index,
)
from dygbench.data.observations import average_by_cell
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import (
    EdgeList,
    NodeList,
    build_static_features,
    collect_categories,
)
from dygbench.io.graphs.steps import bin_timestamps
from dygbench.io.tabular.node_ids import sort_ids
from dygbench.io.tabular.timestamps import format_timestamp


def build_snapshots(edges: EdgeList, nodes: NodeList | None, context: ReadContext) -> SnapshotData:
    if nodes is not None and context.options.first is not None:
        nodes = _select_rows_until(nodes, edges.times.values.max())
    node_ids = sort_ids(edges.source, edges.target, *([nodes.node] if nodes else [])).to_pylist()
    times = edges.times
    if nodes is not None and nodes.times is not None:
        if nodes.times.dated != times.dated:
            raise DataError(f"{context.get_path('nodes')}: only one of the two tables has dates.")
        times = times.concatenate_with(nodes.times)
    steps, starts = bin_timestamps(times, context)
    num_edges, num_nodes = len(edges.features), len(node_ids)
    if len(starts.values) * num_nodes * num_nodes >= 2**63:
        raise DataError(f"{context.get_path()}: steps x nodes x nodes exceeds the limit of 2^63.")
    keys = (steps[:num_edges] * num_nodes + edges.source.find_indices(node_ids)) * num_nodes
    row_keys = keys + edges.target.find_indices(node_ids)
    keys, weight = merge_duplicates(row_keys, edges.weight)
    if duplicate_count := num_edges - len(keys):
        context.add_note(
            context.get_path(), f"merged {duplicate_count:,} repeats of an edge within a step."
        )
    if not context.options.directed:
        keys, weight = _symmetrize_edges(keys, weight, num_nodes)
    edge_features = None
    if edges.has_snapshot_features:
        directed = context.options.directed
        edge_features = _average_edge_features(edges.features, row_keys, keys, num_nodes, directed)
    graph = SnapshotData(
        node_ids=node_ids,
        source=(keys // num_nodes % num_nodes).astype(np.int32),
        target=(keys % num_nodes).astype(np.int32),
        times=starts.values,
        dated=starts.dated,
        local_times=starts.local,
        directed=context.options.directed,
        offsets=np.searchsorted(keys, np.arange(len(starts.values) + 1) * num_nodes * num_nodes),
        weight=weight,
        edge_features=edge_features,
        categories=collect_categories(edge_features=edges, features=nodes),
    )
    if nodes is None:
        if context.task_spec.has_node_labels:
            raise DataError(
                f"{context.get_path()}: {context.task} needs labels in a `nodes` table."
            )
        return graph
    if nodes.times is None:
        return _attach_static_rows(graph, nodes, context)
    return _attach_timed_rows(graph, nodes, steps[num_edges:], context)


def merge_duplicates(keys: Array, weight: Array | None) -> tuple[Array, Array]:
    """The distinct keys in order, with their summed weights."""
    if weight is None:
        keys, counts = np.unique(keys, return_counts=True)
        return keys, counts.astype(np.float32)
    # Adding in ascending order makes the sum independent of the order of the rows.
    order = np.lexsort((weight, keys))
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], np.add.reduceat(weight[order], starts, dtype=np.float64).astype(np.float32)


def _average_edge_features(
    features: Array, row_keys: Array, keys: Array, num_nodes: int, directed: bool
) -> Array:
    """(edge, feature) for the edges `keys`: the mean of each one's rows in its step."""
    if not directed:
        row_keys, keys = (np.minimum(k, _reverse_keys(k, num_nodes)) for k in (row_keys, keys))
    distinct_keys, cells = np.unique(row_keys, return_inverse=True)
    means = np.empty((len(distinct_keys), features.shape[1]), np.float32)
    for index, column in enumerate(features.T):
        means[:, index] = average_by_cell(cells, column, len(distinct_keys))
    return np.asarray(means[distinct_keys.searchsorted(keys)])


def _reverse_keys(keys: Array, num_nodes: int) -> Array:
    source, target = keys // num_nodes % num_nodes, keys % num_nodes
    return np.asarray(keys + (target - source) * (num_nodes - 1))


def _symmetrize_edges(keys: Array, weight: Array, num_nodes: int) -> tuple[Array, Array]:
    reverse_keys = _reverse_keys(keys, num_nodes)
    if np.array_equal(np.sort(reverse_keys), keys):
        reverse_weight = weight[np.searchsorted(keys, reverse_keys)]
        return keys, weight if np.array_equal(weight, reverse_weight) else (
            weight + reverse_weight
        ) / 2
    is_not_loop = reverse_keys != keys
    return merge_duplicates(
        np.concatenate([keys, reverse_keys[is_not_loop]]),
        np.concatenate([weight, weight[is_not_loop]]),
    )


def _select_rows_until(nodes: NodeList, end_time: float) -> NodeList:
    if nodes.times is None:
        return nodes
    rows = np.flatnonzero(nodes.times.values <= end_time)
    return replace(
        nodes,
        node=nodes.node.take(rows),
        times=nodes.times.take(rows),
        features=None if nodes.features is None else nodes.features[rows],
        labels=None if nodes.labels is None else nodes.labels[rows],
    )


def _attach_static_rows(graph: SnapshotData, nodes: NodeList, context: ReadContext) -> SnapshotData:
    graph = replace(graph, features=build_static_features(nodes, graph.node_ids, context))
    if nodes.labels is None:
        return graph
    if nodes.classes is None:
        raise DataError(
            f"{context.get_path('nodes')}: values to forecast need a time or step column."
        )
    # If a fixed label counted at every step, the training split would reveal the test labels.
    num_steps = len(graph.times)
    first_steps = np.full(len(graph.node_ids), num_steps)
    for endpoints in (graph.source, graph.target):
        np.minimum.at(first_steps, endpoints, ptr_to_group_index(graph.offsets))
    node = nodes.node.find_indices(graph.node_ids)
    labels = np.where(first_steps[node] < num_steps, nodes.labels, np.nan)
    context.add_note(
        context.get_path("nodes"),
        "each label counts once, in the step of its node's first edge; "
        f"{np.isnan(labels).sum() - np.isnan(nodes.labels).sum():,} labeled nodes have no edge.",
    )
    return _attach_labels(graph, replace(nodes, labels=labels), first_steps[node], node)


def _attach_timed_rows(
    graph: SnapshotData, nodes: NodeList, step: Array, context: ReadContext
) -> SnapshotData:
    node, num_nodes = nodes.node.find_indices(graph.node_ids), len(graph.node_ids)

    def refuse_keys(keys: Array, problem: str) -> None:
        if len(keys):
            step_index, node_index = divmod(int(keys[0]), num_nodes)
            path = context.options.nodes or context.get_path()
            raise DataError(
                f"{path}: node {graph.node_ids[node_index]!r} "
                f"{problem} at step {format_timestamp(graph.times[step_index], graph.dated)}."
            )

    row_keys, row_counts = np.unique(step * num_nodes + node, return_counts=True)
    refuse_keys(row_keys[row_counts > 1], "has several rows")
    if nodes.features is not None:
        for endpoints in (graph.source, graph.target):
            required_keys = ptr_to_group_index(graph.offsets) * num_nodes + endpoints
            refuse_keys(required_keys[~np.isin(required_keys, row_keys)], "has an edge but no row")
        graph = replace(graph, features=_build_node_rows(graph, step, node, nodes.features))
    return graph if nodes.labels is None else _attach_labels(graph, nodes, step, node)


def _attach_labels(graph: SnapshotData, nodes: NodeList, step: Array, node: Array) -> SnapshotData:
    assert nodes.labels is not None
    valid_mask = ~np.isnan(nodes.labels)
    values = nodes.labels[valid_mask].astype(np.float32 if nodes.classes is None else np.int32)
    labels = _build_node_rows(graph, step[valid_mask], node[valid_mask], values)
    return replace(graph, labels=labels, classes=nodes.classes)


def _build_node_rows(graph: SnapshotData, step: Array, node: Array, values: Array) -> NodeRows:
    order = np.lexsort((node, step))
    offsets = counts_to_ptr(np.bincount(step, minlength=len(graph.times)))
    return NodeRows(offsets=offsets, node=node[order], values=values[order])
