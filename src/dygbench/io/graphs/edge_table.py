"""A table of timed edges."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.io.graphs.edge_list import EdgeList
from dygbench.io.graphs.endpoints import guess_endpoint_columns, infer_bipartite
from dygbench.io.tabular.cells import infer_cell_type
from dygbench.io.tabular.class_labels import make_blank_labels, read_class_labels
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.features import read_features
from dygbench.io.tabular.incomplete_rows import drop_incomplete_rows
from dygbench.io.tabular.node_ids import read_ids
from dygbench.io.tabular.numbers import is_numeric, parse_numbers
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.timestamps import detect_unix_unit, read_times

NO_EDGE_FEATURES_REASON = "snapshots of this format have no edge features, only a `weight`"
UNLISTED_FEATURE_REASON = "not listed under `edge_features`"


def read_edges(table: CellTable) -> EdgeList:
    """One edge per row of `table`, in the file's order."""
    context = table.context
    resolver = ColumnResolver(table)
    takes_label = context.has_event_labels and not resolver.can_omit_label()
    label_column = resolver.take_listed_label() if takes_label else None
    if table.is_unnamed:
        guess_endpoint_columns(resolver)
    endpoint_columns = take_endpoint_columns(resolver)
    if takes_label and label_column is None and not resolver.can_omit_label():
        label_column = _infer_label_column(resolver)
    time_columns = resolver.take_time_columns() or resolver.take_time(_infer_time_column(resolver))
    table = resolver.table = drop_incomplete_rows(table, list(endpoint_columns), time_columns)
    source, target = read_ids(table, endpoint_columns[0]), read_ids(table, endpoint_columns[1])
    times = read_times(table, time_columns)
    _refuse_numbered_header(table, times.values)
    weight = None
    column = resolver.take_optional("weight")
    if context.kind_spec.is_stream:
        columns = ([] if column is None else [column]) + resolver.take_features("features")
    else:
        columns = resolver.take_listed("edge_features") or []
        columns += resolver.take_categorical("edge_features")
        weight = _read_snapshot_weights(resolver, column)
    resolver.drop_unassigned(None if context.kind_spec.is_stream else UNLISTED_FEATURE_REASON)
    features = read_features(resolver, columns)
    labels = None
    if context.has_event_labels:
        labels = (
            make_blank_labels(table)
            if label_column is None
            else read_class_labels(table, label_column)
        )
    return EdgeList(
        source=source,
        target=target,
        times=times,
        features=features.values,
        categories=features.categories,
        has_snapshot_features=bool(columns),
        weight=weight,
        bipartite=infer_bipartite(table, endpoint_columns, source, target),
        labels=labels,
    )


def take_endpoint_columns(resolver: ColumnResolver) -> tuple[int, int]:
    if resolver.table.width < 2:
        raise resolver.table.make_error("there is only one column. Set `delimiter`.")
    if resolver.table.is_unnamed:
        resolver.requested = {"source": 0, "target": 1, **resolver.requested}
    elif "j" in resolver.role_words and "i" in resolver.role_words:
        resolver.requested = {"source": resolver.role_words.index("i"), **resolver.requested}
    return resolver.take_required("source"), resolver.take_required("target")


def _infer_label_column(resolver: ColumnResolver) -> int:
    column = resolver.take_optional("label")
    if column is None:
        raise resolver.make_missing_role_error("label", "`target` to its name, or ")
    return column


def _infer_time_column(resolver: ColumnResolver) -> int:
    """The only column that can be the time, if no column name identifies it."""
    table = resolver.table
    candidates = list(resolver.unassigned)
    first_cells = {column: table.get_text(column)[:20].to_pylist() for column in candidates}
    date_columns = [
        c
        for c in candidates
        if next(filter(None, map(infer_cell_type, first_cells[c])), None) == "date"
    ]
    if len(date_columns) == 1:
        return date_columns[0]
    if not table.is_unnamed:
        raise resolver.make_missing_role_error("time")
    if len(candidates) > 1:
        numeric = {
            c: parse_numbers(table, c, missing_allowed=True)
            for c in candidates
            if is_numeric(table, c)
        }
        numeric = {column: values[~np.isnan(values)] for column, values in numeric.items()}
        varying = [column for column, values in numeric.items() if np.ptp(values) != 0]
        candidates = [column for column in varying if detect_unix_unit(numeric[column])] or varying
    if len(candidates) != 1:
        raise resolver.make_missing_role_error("time")
    return candidates[0]


def _refuse_numbered_header(table: CellTable, times: Array) -> None:
    """A data frame without names is saved under the header 0,1,2, which could be an event."""
    if table.names is None and table.context.options.header is None and len(times) > 2:
        later_times = times[1:]
        is_outlier = later_times.min() - times[0] > np.ptp(later_times)
        if is_outlier and table.get_row(0) == [str(column) for column in range(table.width)]:
            raise table.make_cell_error(
                0, 0, "may begin a header or a row. Set `header: true` or `false`."
            )


def _read_snapshot_weights(resolver: ColumnResolver, column: int | None) -> Array | None:
    table = resolver.table
    if column is not None:
        weight = parse_numbers(table, column)
        table.refuse_rows(
            column,
            weight < 0,
            "is negative, and a snapshot's weights cannot be. "
            "Set `columns: {weight: []}` to count edges instead.",
        )
        return weight.astype(np.float32)
    if (
        table.names is None
        and len(resolver.unassigned) == 1
        and not {"weight", "features"} & {*resolver.requested}
    ):
        (column,) = resolver.unassigned
        if is_numeric(table, column) and (parse_numbers(table, column) >= 0).all():
            return _read_snapshot_weights(resolver, resolver.take_column(column, "weight"))
    return None
