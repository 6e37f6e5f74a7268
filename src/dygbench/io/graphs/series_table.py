"""A series from a table: a column per node, a column per date, or a row per observation."""

from dataclasses import replace

import numpy as np

from dygbench.data.containers import SeriesData
from dygbench.io.context import ReadContext
from dygbench.io.graphs.coordinates import has_coordinates, take_coordinates
from dygbench.io.graphs.series import NodeObservations
from dygbench.io.graphs.series_arrays import read_json_series, read_numpy_series
from dygbench.io.graphs.series_columns import (
    ROW_NUMBER_WORDS,
    NodeKeyFinder,
    get_column_type,
    read_node_ids,
    read_unique_node_ids,
    take_row_id_columns,
    take_time_columns,
)
from dygbench.io.graphs.series_graph import build_series
from dygbench.io.tabular.cells import infer_cell_type
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.features import read_features
from dygbench.io.tabular.incomplete_rows import drop_incomplete_rows
from dygbench.io.tabular.node_ids import require_unique_ids, sort_ids
from dygbench.io.tabular.numbers import is_numeric, parse_matrix
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.text import read_table
from dygbench.io.tabular.timestamps import read_times

_MAX_LONG_COLUMNS = 10  # a table with more numeric columns is unlikely to be a misread long one


def read_series(context: ReadContext) -> SeriesData:
    path = context.get_path()
    match context.get_format_suffix(path):
        case ".npy" | ".npz":
            return read_numpy_series(context)
        case ".json":
            return read_json_series(context)
        case ".h5" | ".hdf5" | ".hdf":
            from dygbench.io.tabular.hdf5 import read_hdf5_frame

            table = read_hdf5_frame(path, context)
        case _:
            table = read_table(path, context)
    return build_series(read_observations(table), context)


def read_observations(table: CellTable) -> NodeObservations:
    options = table.context.options
    if table.names is None and options.header is None and _starts_with_node_ids(table):
        table = table.promote_header()
    resolver = ColumnResolver(table)
    layout = options.layout or _detect_layout(resolver)
    table.add_note(f"the `layout` is {layout}.")
    if layout == "long":
        return _read_long_table(resolver)
    if options.target is not None:
        raise table.make_error("`target` picks a column of a long table, and this one is not long.")
    if options.skip_incomplete:
        raise table.make_error(
            "`skip_incomplete` skips rows of a long table, and this one is not long."
        )
    if layout == "column_per_node":
        return _read_column_per_node(resolver)
    for role in ("covariates", "known_covariates"):
        if resolver.get_requested(role):
            raise table.make_error(
                f"`columns: {{{role}: ...}}` cannot apply to a column per date. Put those columns "
                "into a `covariates` file."
            )
    return _read_column_per_date(resolver)


def _starts_with_node_ids(table: CellTable) -> bool:
    """Whether a first row of numbers names the nodes."""
    if (
        table.context.options.layout == "long"
        or table.context.options.columns.get("node") is not None
    ):
        return False
    first = table.get_row(0)
    names = first if first[0] else first[1:]
    if not all(name.isdigit() for name in names) or len(set(names)) < len(names):
        return any(infer_cell_type(name) == "text" for name in names[1:])
    is_consecutive = [int(name) - int(names[0]) for name in names] == list(range(len(names)))
    if not first[0] or (is_consecutive and len(names) > 3):
        return True
    values = parse_matrix(table, list(range(table.width)), missing_allowed=True)
    later_values = values[1:][~np.isnan(values[1:])]
    if later_values.size and (
        values[0].min() > later_values.max() or np.mean(later_values % 1 != 0) > 0.5
    ):
        return True
    raise table.make_cell_error(
        0, 0, "may begin node ids or readings. Set `header: true` or `false`."
    )


def _detect_layout(resolver: ColumnResolver) -> str:
    table = resolver.table
    date_count = sum(infer_cell_type(name) == "date" for name in table.names or [])
    if date_count > 1 and 2 * date_count >= table.width:
        return "column_per_date"
    if "node" in resolver.requested:
        has_time = (
            resolver.has_role("time") or resolver.has_role("step") or "value" in resolver.requested
        )
        return "long" if has_time else "column_per_date"
    trial_resolver = ColumnResolver(replace(table, context=replace(table.context, roles={})))
    time_columns = take_time_columns(trial_resolver)
    if time_columns:
        return (
            "long"
            if NodeKeyFinder(trial_resolver, time_columns).is_long_table()
            else "column_per_node"
        )
    other_columns = resolver.unassigned.keys() - resolver.list_input_columns()
    has_text = any(get_column_type(table, column) == "text" for column in other_columns)
    return (
        "column_per_date"
        if has_text or resolver.list_candidates("node") == [0]
        else "column_per_node"
    )


def _list_data_columns(resolver: ColumnResolver) -> list[int]:
    """The unassigned columns, except row numbers."""
    if resolver.table.names is None:
        return list(resolver.unassigned)
    return [
        column
        for column in resolver.unassigned
        if resolver.role_words[column] not in ROW_NUMBER_WORDS
    ]


def _read_column_per_node(resolver: ColumnResolver) -> NodeObservations:
    table = resolver.table
    time_columns = take_time_columns(resolver)
    known = resolver.take_listed("known_covariates") or []
    covariates = resolver.take_listed("covariates") or []
    covariates += resolver.take_categorical("covariates")
    reserved_columns = {*time_columns, *covariates, *known}
    numeric = [
        column
        for column in range(table.width)
        if column not in reserved_columns
        and (table.names is None or resolver.role_words[column] not in ROW_NUMBER_WORDS)
        and (table.names is None or get_column_type(table, column) != "text")
    ]
    selected = resolver.take_listed("value")
    columns = sorted(
        selected or [resolver.take_column(c, "node") for c in numeric if c in resolver.unassigned]
    )
    resolver.drop_unassigned()
    if not columns:
        raise table.make_error("there are no columns of readings.")
    file_columns = sorted({*numeric, *columns})
    if table.names is None:
        ids = {column: str(index) for index, column in enumerate(file_columns)}
    else:
        ids = {column: table.get_label(column) for column in file_columns}
        ids |= zip(columns, require_unique_ids(table.transpose_header(columns), 0), strict=True)
    values = parse_matrix(table, columns, missing_allowed=True)
    times = read_times(table, time_columns) if time_columns else None
    may_be_long = table.context.options.layout is None and len(columns) <= _MAX_LONG_COLUMNS
    observations = replace(
        NodeObservations.from_dense(values, [ids[column] for column in columns], times),
        file_ids=list(dict.fromkeys(ids.values())),
        node_columns=[table.get_label(column) for column in columns],
        error_hint=" Each column was read as a node; if one holds node ids, set "
        "`columns: {node: ...}` first." * may_be_long,
    )
    return _add_covariates(observations, resolver, covariates, known)


def _add_covariates(
    observations: NodeObservations,
    resolver: ColumnResolver,
    past_columns: list[int],
    known_columns: list[int],
) -> NodeObservations:
    for columns, is_known in ((past_columns, False), (known_columns, True)):
        features = read_features(resolver, columns, missing_allowed=True)
        observations = observations.add_covariates(features, resolver.table.context, is_known)
    return observations


def _read_column_per_date(resolver: ColumnResolver) -> NodeObservations:
    table = resolver.table
    id_columns = take_row_id_columns(resolver)
    _take_coordinates_if_edges(resolver)
    columns = [
        c
        for c in resolver.unassigned
        if table.names is None or infer_cell_type(table.names[c]) == "date"
    ]
    columns = resolver.take_listed("value") or [
        resolver.take_column(c, "time") for c in columns or _list_data_columns(resolver)
    ]
    resolver.drop_unassigned()
    if not columns:
        raise table.make_error("there are no columns of readings.")
    times = None if table.names is None else read_times(table.transpose_header(columns), [0])
    values = parse_matrix(table, columns, missing_allowed=True).T
    return NodeObservations.from_dense(values, read_unique_node_ids(table, id_columns), times)


def _take_coordinates_if_edges(resolver: ColumnResolver) -> None:
    """If the table is also `edges`, its coordinates give the graph and are not observations."""
    if resolver.table.path == resolver.table.context.options.edges and has_coordinates(resolver):
        take_coordinates(resolver)


def _read_long_table(resolver: ColumnResolver) -> NodeObservations:
    table = resolver.table
    time_columns = take_time_columns(resolver)
    if not time_columns:
        raise resolver.make_missing_role_error("time")
    _take_coordinates_if_edges(resolver)
    id_columns = resolver.take_listed("node") or [
        resolver.take_column(NodeKeyFinder(resolver, time_columns).find_id_column(), "node")
    ]
    target = table.context.options.target
    measured = (
        [resolver.take_column(resolver.find_column(target, "target"), "value")] if target else []
    )
    measured = measured or resolver.take_listed("value") or []
    known = resolver.take_listed("known_covariates") or []
    if not measured:
        candidates = resolver.list_candidates("value") or [
            c
            for c in _list_data_columns(resolver)
            if is_numeric(table, c) and c not in resolver.categorical
        ]
        if not candidates:
            raise table.make_error("there are no columns of readings.")
        if len(candidates) > 1:
            labels = [table.get_label(column) for column in candidates]
            raise table.make_error(f"set `target` to the column to predict, one of {labels}.")
        measured = [resolver.take_column(candidates[0], "value")]
    covariates = resolver.take_features("covariates")
    resolver.drop_unassigned()
    # One part of an id may be empty.
    table = drop_incomplete_rows(table, id_columns if len(id_columns) == 1 else [], time_columns)
    resolver.table = table
    ids = read_node_ids(table, id_columns)
    node_ids = sort_ids(ids).to_pylist()
    observations = NodeObservations(
        values=parse_matrix(table, measured, missing_allowed=True)[:, None],
        times=read_times(table, time_columns),
        node_ids=node_ids,
        node=ids.find_indices(node_ids)[:, None],
        channels=[table.get_label(column) for column in measured],
        measured=tuple(range(len(measured))),
    )
    return _add_covariates(observations, resolver, covariates, known)
