"""JODIE's CSV: user, item, time, state label and features, under a header of five names."""

import re
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np
import pyarrow as pa

from dygbench.config.reader_options import Role
from dygbench.data.containers import Array, TemporalGraph
from dygbench.io.archives import open_unpacked
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, assemble_graph
from dygbench.io.graphs.edge_table import UNLISTED_FEATURE_REASON
from dygbench.io.numeric_files import read_numeric_csv
from dygbench.io.tabular.class_labels import read_class_labels
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.feature_selection import OUTCOME_REASON
from dygbench.io.tabular.incomplete_rows import drop_incomplete_rows
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.numbers import parse_numbers
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.timestamps import parse_numeric_times

JODIE_HEADER = b"user_id,item_id,timestamp,state_label,comma_separated_list_of_features"
# Copies of the files rename the first two columns.
_HEADER_PATTERN = re.compile(rb"\w+,\w+," + JODIE_HEADER.split(b",", 2)[2])
_FIXED_ROLES: tuple[Role, ...] = ("source", "target", "time")
_LABEL_COLUMN, _VECTOR_COLUMN = 3, 4


def read_jodie_header(path: Path) -> list[str] | None:
    """The five column names; None if the file does not start with JODIE's header."""
    with open_unpacked(path) as stream:
        match = _HEADER_PATTERN.match(stream.read(256).removeprefix(BOM_UTF8))
    return match[0].decode().split(",") if match else None


def read_jodie(context: ReadContext) -> TemporalGraph:
    return assemble_graph(read_jodie_edges(context), None, context)


def read_jodie_edges(context: ReadContext) -> EdgeList:
    key_types = [pa.string(), pa.string(), pa.float64(), pa.string()]
    path = context.get_path()
    columns, vectors = read_numeric_csv(path, key_types, header_lines=1)
    names = read_jodie_header(path) or JODIE_HEADER.decode().split(",")
    # The feature vector counts as one column, which holds each row's index into `vectors`.
    row_indices = np.arange(len(vectors))
    columns.append(pa.chunked_array([row_indices]))
    resolver = ColumnResolver(CellTable(path, context, names, columns, row_indices + 2, ","))
    for position, role in enumerate(_FIXED_ROLES):
        resolver.requested.setdefault(role, position)
    source, target, time = map(resolver.take_required, _FIXED_ROLES)
    if time != _FIXED_ROLES.index("time"):
        raise resolver.table.make_error("in JODIE's layout, the `time` is the column 'timestamp'.")
    label = _take_label_column(resolver) if context.has_event_labels else None
    table = resolver.table = drop_incomplete_rows(resolver.table, [source, target], [time])
    if len(table) < len(vectors):
        vectors = vectors[table.columns[_VECTOR_COLUMN].to_numpy()]
    return EdgeList(
        source=NodeIds.from_values(table.columns[source].combine_chunks()),
        target=NodeIds.from_values(table.columns[target].combine_chunks()),
        times=parse_numeric_times(table.columns[time].to_numpy(), context.options.time_unit),
        features=_select_features(resolver, vectors),
        has_snapshot_features=bool(resolver.get_requested("edge_features")),
        bipartite=True,
        labels=None if label is None else read_class_labels(table, label),
    )


def _take_label_column(resolver: ColumnResolver) -> int:
    column = resolver.take_listed_label()
    if column not in (None, _LABEL_COLUMN):
        raise resolver.table.make_error("in JODIE's layout, the label is the column 'state_label'.")
    return column or resolver.take_column(_LABEL_COLUMN, "label")


def _select_features(resolver: ColumnResolver, vectors: Array) -> Array:
    """The feature vectors, unless `columns` lists other features or ignores them."""
    is_stream = resolver.table.context.kind_spec.is_stream
    if not (is_stream or resolver.get_requested("edge_features")):
        resolver.drop_unassigned(UNLISTED_FEATURE_REASON)
        return vectors
    if is_stream and "features" not in resolver.requested:
        resolver.requested["features"] = (
            [_VECTOR_COLUMN] if _VECTOR_COLUMN in resolver.unassigned else []
        )
        if _LABEL_COLUMN in resolver.unassigned:
            resolver.drop_column(_LABEL_COLUMN, OUTCOME_REASON)
    columns = resolver.take_features("features" if is_stream else "edge_features")
    resolver.drop_unassigned()
    blocks = [
        vectors if column == _VECTOR_COLUMN else parse_numbers(resolver.table, column)[:, None]
        for column in columns
    ]
    if columns == [_VECTOR_COLUMN]:
        return vectors
    return np.concatenate([vectors[:, :0], *blocks], axis=1, dtype=np.float32)
