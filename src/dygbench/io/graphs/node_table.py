"""A table of nodes: their features and labels, fixed or for each step."""

from dataclasses import replace

import numpy as np

from dygbench.data.containers import Array
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import NodeList
from dygbench.io.tabular.cells import match_cells
from dygbench.io.tabular.class_labels import make_blank_labels, read_class_labels
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.features import read_features
from dygbench.io.tabular.incomplete_rows import drop_incomplete_rows
from dygbench.io.tabular.node_ids import read_ids
from dygbench.io.tabular.numbers import parse_numbers
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.text import read_table
from dygbench.io.tabular.timestamps import read_times


def read_nodes(context: ReadContext) -> NodeList | None:
    if context.options.nodes is None:
        return None
    table = read_table(context.options.nodes, context)
    # The edges' time column may have another name here, and positions refer to the edge table.
    columns = context.options.columns
    node_columns = {
        role: name
        for role, name in columns.items()
        if role in ("node", "label", "node_features", "ignore", "categories")
        or (role in ("time", "step") and name in (table.names or []))
    }
    if context.kind_spec.has_snapshots and "features" in columns:
        node_columns.setdefault("node_features", columns["features"])
    if context.options.target is not None:
        node_columns["label"] = context.options.target
    event_label = node_columns.pop("label", None) if context.has_event_labels else None
    options = context.options.model_copy(update={"columns": node_columns})
    resolver = ColumnResolver(table := replace(table, context=replace(context, options=options)))
    if table.names is None and not {"node_features", "label"} & {*node_columns}:
        raise table.make_error("a node table needs a header, or positions under `columns`.")
    time_columns = resolver.take_time_columns()
    node = resolver.take_optional("node")
    if node is None:
        if not resolver.unassigned:
            raise resolver.make_missing_role_error("node")
        node = resolver.take_column(next(iter(resolver.unassigned)), "node")
    table = resolver.table = drop_incomplete_rows(table, [node], time_columns)
    ids = read_ids(table, node)
    if isinstance(event_label, str):
        resolver.drop_named(event_label, "named like the events' label")
    has_labels = context.task_spec.has_node_labels and not context.has_event_labels
    label = (
        resolver.take_required("label") if has_labels and not resolver.can_omit_label() else None
    )
    if label is not None and context.task_spec.has_numeric_targets:
        # A value at step t may be an input for step t + 1; a class is the target at step t.
        listed = node_columns.get("node_features", [])
        if table.get_label(label) in (listed if isinstance(listed, list) else [listed]):
            resolver.unassigned[label] = None
    feature_columns = resolver.take_features("node_features")
    resolver.drop_unassigned()
    features = read_features(resolver, feature_columns)
    nodes = NodeList(
        node=ids,
        times=read_times(table, time_columns) if time_columns else None,
        features=features.values if feature_columns else None,
        categories=features.categories,
    )
    if context.kind_spec.has_snapshots and nodes.features is not None:
        _refuse_total_row(table, node, nodes.features)
    if label is None:
        return replace(nodes, **make_blank_labels(table)._asdict()) if has_labels else nodes
    if context.task_spec.has_numeric_targets:
        return replace(nodes, labels=parse_numbers(table, label, missing_allowed=True))
    return replace(nodes, **read_class_labels(table, label)._asdict())


def _refuse_total_row(table: CellTable, node_column: int, features: Array) -> None:
    """A row of column sums under the table would become a node without edges."""
    if match_cells(table.get_text(node_column)[-1:], r"(grand )?totals?:?|sum:?").all():
        sums = features[:-1].sum(axis=0, dtype=np.float64)
        if (np.isclose(features[-1], sums, rtol=1e-3) & (sums != 0)).any():
            raise table.make_cell_error(
                node_column, len(table) - 1, "sums the other rows. Remove that row."
            )
