"""The `covariates` file of a series: a row for each time, or for each time and node."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from dygbench.config.reader_options import NANOSECONDS, Column, Role, parse_period
from dygbench.data.containers import Array, CovariateRows, SeriesData, TemporalGraph
from dygbench.data.covariates import align_covariates
from dygbench.data.observations import require_size_limit
from dygbench.io.context import AutomaticFeatures, ReadContext
from dygbench.io.graphs.series_checks import refuse_leaking_channel
from dygbench.io.graphs.series_columns import (
    get_column_type,
    read_node_ids,
    take_time_columns,
)
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.features import read_features
from dygbench.io.tabular.incomplete_rows import drop_incomplete_rows
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.text import read_table
from dygbench.io.tabular.timestamps import Timestamps, format_timestamp, read_times

_FEATURE_ROLES: tuple[Role, ...] = ("covariates", "known_covariates")
_MAX_REPEATED_SHARE = 0.1  # under `every`, such as the hour that daylight saving repeats


def read_with_covariates(
    read_main_file: Callable[[ReadContext], TemporalGraph], context: ReadContext
) -> SeriesData:
    """Read a series, and append the channels of its `covariates` file."""
    table = read_table(context.get_path("covariates"), context)
    if table.path == context.options.path:
        raise table.make_error(
            "`covariates` names a second file. For columns of `path`, set "
            "`columns: {covariates: [...]}`."
        )
    if table.names is None:
        raise table.make_error("the `covariates` file needs a header.")
    file_columns, main_columns = _divide_columns(table)
    series = read_main_file(_replace_columns(context, main_columns))
    assert isinstance(series, SeriesData)
    main_features = context.automatic_features.pop("covariates", None)
    resolver = ColumnResolver(replace(table, context=_replace_columns(context, file_columns)))
    series = _append_channels(series, resolver)
    if main_features and (file_features := context.automatic_features.get("covariates")):
        context.automatic_features["covariates"] = AutomaticFeatures(
            main_features.path,
            main_features.names + file_features.names,
            dict.fromkeys(file_features.names, table.path),
        )
    return series


def _divide_columns(table: CellTable) -> tuple[dict[Role, Any], dict[Role, Any]]:
    """The option `columns` for the covariates file, and for the main file, which has the rest."""
    resolver = ColumnResolver(replace(table, context=replace(table.context, roles={})))
    main_columns = dict(resolver.requested)
    file_columns: dict[Role, list[Column]] = {}
    for role in resolver.requested:
        names = resolver.get_requested(role)
        present: list[Column] = [
            name for name in names if isinstance(name, str) and resolver.match_columns(name)
        ]
        if role in _FEATURE_ROLES:
            file_columns[role] = present
            main_columns[role] = [name for name in names if name not in present]
        elif role in ("ignore", "categories") or (
            role in ("time", "step", "node") and present and present == names
        ):
            file_columns[role] = present
    return file_columns, main_columns


def _replace_columns(context: ReadContext, columns: dict[Role, Any]) -> ReadContext:
    return replace(context, options=context.options.model_copy(update={"columns": columns}))


def _append_channels(series: SeriesData, resolver: ColumnResolver) -> SeriesData:
    table = resolver.table
    time_columns = take_time_columns(resolver)
    if not time_columns:
        raise resolver.make_missing_role_error("time")
    known_columns = resolver.take_listed("known_covariates") or []
    node_columns = _take_node_columns(resolver, time_columns, series)
    columns = resolver.take_features("covariates")
    resolver.drop_unassigned()
    if not columns + known_columns:
        raise table.make_error(
            "no column is a covariate. List some under `covariates` or `known_covariates` in "
            "`columns`."
        )
    id_columns = node_columns if len(node_columns) == 1 else []
    table = resolver.table = drop_incomplete_rows(table, id_columns, time_columns)
    times = read_times(table, time_columns)
    node = _find_nodes(table, node_columns, series) if node_columns else None
    _check_times(table, time_columns[0], times, node, series)

    past, known = (read_features(resolver, each, True) for each in (columns, known_columns))
    channels = series.channels + past.names + known.names
    if repeated := set(series.channels) & {*past.names, *known.names}:
        raise table.make_error(
            f"column {min(repeated)!r} is also read from {table.context.get_path().name}. "
            "Rename or remove one of the two."
        )
    require_size_limit(table.path, len(series.times), len(series.node_ids), len(channels))
    rows = _build_rows(times, node, np.hstack([past.values, known.values]), series, table.context)
    values, used_count = align_covariates(
        rows, series.times, series.local_times, len(series.node_ids)
    )
    _check_coverage(table, rows, values, past.names + known.names, used_count, series)
    if rows.has_plain_dates and past.names and (np.diff(series.times) < NANOSECONDS["d"] / 2).any():
        table.add_note(
            "each date's row is an input from the start of that day. A value that is known only "
            "at the day's end belongs under the next date."
        )
    first_known = len(channels) - len(known.names)
    categories = (
        *series.categories.get("values", ()),
        *(column.shift_by(len(series.channels)) for column in past.categories),
        *(column.shift_by(first_known) for column in known.categories),
    )
    series = replace(
        series,
        values=np.concatenate([series.values, values], axis=2),
        channels=channels,
        known=(*series.known, *range(first_known, len(channels))),
        categories={"values": categories} if categories else {},
        covariate_rows=rows,
    )
    refuse_leaking_channel(series, table.path, first_channel=len(channels) - values.shape[2])
    return series


def _take_node_columns(
    resolver: ColumnResolver, time_columns: list[int], series: SeriesData
) -> list[int]:
    """The listed columns, or the one that names the most nodes; none if rows are by time alone."""
    if listed := resolver.take_listed("node"):
        return listed
    table, input_columns = resolver.table, resolver.list_input_columns()
    main_roles = table.context.roles.get(table.context.get_path().name, {})
    named = [
        column
        for column in resolver.unassigned
        if main_roles.get(table.get_label(column)) == "node"
        and table.get_label(column) not in series.node_ids  # not the header of a wide table
    ]
    time_texts = zip(*(table.get_text(c)[:100_000].to_pylist() for c in time_columns), strict=True)
    # A column `id` of row numbers also matches the nodes 1, 2, 3, but its times do not repeat.
    has_repeats = len(set(time_texts)) < min(len(table), 100_000)
    candidates = named or [
        column
        for column in resolver.unassigned
        if column not in input_columns
        and (
            get_column_type(table, column) == "text"
            or (has_repeats and column in resolver.list_candidates("node"))
        )
    ]

    def count_matches(column: int) -> int:
        ids = NodeIds.from_values(table.get_text(column).unique())
        return int((ids.find_indices_ignoring_case(series.node_ids) >= 0).sum())

    best = max(candidates, key=count_matches, default=None)
    if best is None or not (named or count_matches(best)):
        return []
    return [resolver.take_column(best, "node")]


def _find_nodes(table: CellTable, columns: list[int], series: SeriesData) -> Array:
    """Each row's index into the nodes of `series`. Other ids get distinct negative numbers."""
    ids = read_node_ids(table, columns)
    node = ids.find_indices_ignoring_case(series.node_ids)
    if node.max() < 0:
        raise table.make_cell_error(
            columns[0],
            0,
            f"is not a node of the series ({', '.join(series.node_ids[:3])}, ...), nor is any "
            "other id in this column.",
        )
    if node.min() < 0:
        example = ids.names[int(ids.codes[node.argmin()])].as_py()
        table.add_note(f"dropped {(node < 0).sum():,} rows of unknown nodes, such as {example!r}.")
    if len(absent := np.setdiff1d(np.arange(len(series.node_ids)), node)):
        table.add_note(
            f"{len(absent):,} nodes have no row, such as {series.node_ids[absent[0]]!r}."
        )
    return np.where(node < 0, -1 - ids.codes, node)


def _check_times(
    table: CellTable, column: int, times: Timestamps, node: Array | None, series: SeriesData
) -> None:
    if times.dated != series.dated:
        raise table.make_error(
            f"only one of this file and {table.context.get_path().name} has dates as its times."
        )
    keys = [times.values] if node is None else [times.values, node]
    order = np.lexsort(keys)
    is_repeat = np.zeros(len(table), bool)
    is_repeat[order[1:]] = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
    if table.context.options.every is None or is_repeat.mean() > _MAX_REPEATED_SHARE:
        problem = "repeats an earlier row's time and node. Remove the duplicates."
        if node is None:
            problem = (
                "repeats an earlier row's time. Remove the duplicates, or name the column of node "
                "ids as in the main file."
            )
        table.refuse_rows(column, is_repeat, problem)


def _build_rows(
    times: Timestamps, node: Array | None, values: Array, series: SeriesData, context: ReadContext
) -> CovariateRows:
    day, every = NANOSECONDS["d"], context.options.every
    has_plain_dates = times.dated and times.local is None and not (times.values % day).any()
    if has_plain_dates and isinstance(every, str):
        count, unit = parse_period(every)
        if unit in NANOSECONDS and count * NANOSECONDS[unit] < day:
            every = None  # a date's row applies to all steps of that day
    rows = slice(None) if node is None else node >= 0
    return CovariateRows(
        times=times.values[rows],
        node=None if node is None else node[rows],
        values=values[rows],
        every=every,
        has_plain_dates=has_plain_dates,
    )


def _check_coverage(
    table: CellTable,
    rows: CovariateRows,
    values: Array,
    names: list[str],
    used_count: int,
    series: SeriesData,
) -> None:
    def format_range(times: Array) -> str:
        return " to ".join(format_timestamp(t, series.dated) for t in (times.min(), times.max()))

    if not used_count:
        raise table.make_error(
            f"no row is at the time of a step. The rows span {format_range(rows.times)}, and the "
            f"steps {format_range(series.times)}. If they overlap, set `every` to average the "
            "rows within each step."
        )
    inner_count = int(((rows.times >= series.times[0]) & (rows.times <= series.times[-1])).sum())
    if inner_count > used_count:
        table.add_note(
            f"{inner_count - used_count:,} rows lie between steps and are unused"
            + ("." if rows.every else "; `every` averages the rows within each step.")
        )
    for name in compress(names, np.isnan(values).all(axis=(0, 1))):
        table.add_note(f"column {name!r} has no value at any step.")
    if empty_count := int(np.isnan(values).all(axis=(1, 2)).sum()):
        table.add_note(f"{empty_count:,} of {len(values):,} steps have no covariates.")
