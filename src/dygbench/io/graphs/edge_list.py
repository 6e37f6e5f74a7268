"""Timed edges and node rows, independent of the file format."""

from dataclasses import dataclass, replace

import numpy as np

from dygbench.data.containers import (
    UNLABELED,
    Array,
    CategoricalColumn,
    EventData,
    LabeledEventData,
    TemporalGraph,
)
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.tabular.class_labels import ClassLabels
from dygbench.io.tabular.node_ids import NodeIds, sort_ids
from dygbench.io.tabular.timestamps import Timestamps


@dataclass(frozen=True, kw_only=True)
class EdgeList:
    """Timed edges in the file's order, with node ids and not indices."""

    source: NodeIds
    target: NodeIds
    times: Timestamps
    features: Array  # (edge, feature) float32
    categories: tuple[CategoricalColumn, ...] = ()
    has_snapshot_features: bool = False  # whether snapshots keep `features`, as events do
    weight: Array | None = None  # (edge,) float32: used by snapshots; 1 if None
    bipartite: bool = False  # whether a source and a target with equal ids are different nodes
    labels: ClassLabels | None = None  # used by event classification

    def take(self, rows: Array) -> EdgeList:
        return replace(
            self,
            source=self.source.take(rows),
            target=self.target.take(rows),
            times=self.times.take(rows),
            features=self.features[rows],
            weight=None if self.weight is None else self.weight[rows],
            labels=self.labels and self.labels._replace(labels=self.labels.labels[rows]),
        )


@dataclass(frozen=True, kw_only=True)
class NodeList:
    """One row per node, or per node and time."""

    node: NodeIds
    times: Timestamps | None = None
    features: Array | None = None  # (row, feature) float32
    categories: tuple[CategoricalColumn, ...] = ()
    labels: Array | None = None  # float32 values, or class indices; NaN if unknown
    classes: list[str] | None = None


def assemble_graph(edges: EdgeList, nodes: NodeList | None, context: ReadContext) -> TemporalGraph:
    """Build `EventData` or `SnapshotData`, according to `context.kind`."""
    options = context.options
    bipartite = edges.bipartite if options.bipartite is None else options.bipartite
    if bipartite and edges.source.shares_ids_with(edges.target):
        edges = replace(
            edges,
            source=edges.source.add_prefix("source:"),
            target=edges.target.add_prefix("target:"),
        )
    if options.first is not None and options.first < len(edges.features):
        context.add_note(context.get_path(), f"kept the first {options.first:,} events.")
        node_ids = sort_ids(edges.source, edges.target)
        endpoints = edges.source.find_indices(node_ids), edges.target.find_indices(node_ids)
        edges = edges.take(_argsort_events(edges, *endpoints)[: options.first])
    if context.kind_spec.is_stream:
        return _build_events(edges, nodes, context)
    if context.kind_spec.has_static_graph:
        raise DataError(
            f"{context.get_path()} contains timed edges: its `kind` is events or snapshots."
        )
    from dygbench.io.graphs.snapshots import build_snapshots

    return build_snapshots(edges, nodes, context)


def _build_events(edges: EdgeList, nodes: NodeList | None, context: ReadContext) -> EventData:
    bipartite = context.options.bipartite is not False and not edges.source.shares_ids_with(
        edges.target
    )
    if bipartite:
        node_ids = sort_ids(edges.source).to_pylist() + sort_ids(edges.target).to_pylist()
    else:
        node_ids = sort_ids(edges.source, edges.target).to_pylist()
    source, target = edges.source.find_indices(node_ids), edges.target.find_indices(node_ids)
    order = _argsort_events(edges, source, target)
    if nodes is not None and nodes.times is not None:
        raise DataError(
            f"{context.get_path('nodes')}: for events, a node table has no time column."
        )
    events = EventData(
        node_ids=node_ids,
        source=source[order],
        target=target[order],
        times=edges.times.values[order],
        dated=edges.times.dated,
        directed=context.options.directed,
        features=edges.features[order],
        file_rows=order,
        node_features=None if nodes is None else build_static_features(nodes, node_ids, context),
        bipartite=bipartite,
        categories=collect_categories(features=edges, node_features=nodes),
    )
    if edges.labels is None:
        return events
    labels = np.nan_to_num(edges.labels.labels[order], nan=UNLABELED).astype(np.int32)
    return LabeledEventData(**vars(events), labels=labels, classes=edges.labels.classes)


def collect_categories(
    **tables: EdgeList | NodeList | None,
) -> dict[str, tuple[CategoricalColumn, ...]]:
    """`TemporalGraph.categories`, from the table whose features each of its fields holds."""
    return {name: table.categories for name, table in tables.items() if table and table.categories}


def _argsort_events(edges: EdgeList, source: Array, target: Array) -> Array:
    times, pairs = edges.times.values, source.astype(np.int64) << 32 | target
    order = np.argsort(times, kind="stable")
    # Sorting by further keys is slow, so it is applied only to rows with equal times.
    is_tied = _mask_ties(times[order])
    rows = order[is_tied]
    order[is_tied] = rows[np.lexsort((pairs[rows], times[rows]))]
    if edges.features.shape[1] or edges.labels:
        is_tied = _mask_ties(times[order], pairs[order])
        rows = order[is_tied]
        keys = [edges.labels.labels[rows]] if edges.labels else []
        keys += [*edges.features[rows].T[::-1], pairs[rows], times[rows]]
        order[is_tied] = rows[np.lexsort(keys)]
    return order


def _mask_ties(*keys: Array) -> Array:
    equals_previous = np.logical_and.reduce([key[1:] == key[:-1] for key in keys])
    return np.append(equals_previous, False) | np.append(False, equals_previous)


def build_static_features(
    nodes: NodeList, node_ids: list[str], context: ReadContext
) -> Array | None:
    """(node, feature), from a table with one row for each node."""
    indices = nodes.node.find_indices(node_ids)
    valid_mask = indices >= 0
    row_counts = np.bincount(indices[valid_mask], minlength=len(node_ids))
    path = context.options.nodes or context.get_path()
    if row_counts.max() > 1:
        raise DataError(
            f"{path}: node {node_ids[row_counts.argmax()]!r} has {row_counts.max()} rows, "
            "but there is no time column."
        )
    if nodes.features is None:
        return None
    if row_counts.min() == 0:
        raise DataError(f"{path}: node {node_ids[row_counts.argmin()]!r} has edges but no row.")
    if not valid_mask.all():
        context.add_note(path, f"dropped {(~valid_mask).sum():,} nodes that have no events.")
    features = np.empty((len(node_ids), nodes.features.shape[1]), np.float32)
    features[indices[valid_mask]] = nodes.features[valid_mask]
    return features
