"""SNAP's graphs that are not one list of timed edges."""

import re
from dataclasses import replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dygbench.data.containers import Array, TemporalGraph
from dygbench.io.archives import iter_members, open_unpacked
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, assemble_graph
from dygbench.io.graphs.edge_table import read_edges
from dygbench.io.options import record_attributes
from dygbench.io.tabular.cells import stack_columns
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.text import read_table
from dygbench.io.tabular.timestamps import Timestamps

_AS_733_ROLES = {"FromNodeId": "source", "ToNodeId": "target", "date in the file name": "time"}
_HEP_TH_ROLES = {"FromNodeId": "source, time", "ToNodeId": "target"}


def read_as_733(context: ReadContext) -> TemporalGraph:
    """A file asYYYYMMDD.txt for each day."""
    days, pairs = [], []
    with iter_members(context.get_path()) as members:
        for name, stream in members.items():
            if match := re.search(r"as(\d{4})(\d\d)(\d\d)\.txt$", name):
                days.append(np.datetime64("-".join(match.groups())))
                pairs.append(_read_pairs(stream))
                stream.close()
    times = np.repeat(np.array(days), [pair.shape[1] for pair in pairs])
    record_attributes(context, _AS_733_ROLES)
    return _build_dated_graph(np.concatenate(pairs, axis=1), times, context)


def read_hep_th(context: ReadContext) -> TemporalGraph:
    """A citation takes the month of the citing paper, whose arXiv number is YYMMNNN."""
    with open_unpacked(context.get_path()) as stream:
        pairs = _read_pairs(stream)
    year, month = np.divmod(pairs[0] // 1000, 100)
    if not ((month >= 1) & (month <= 12) & (year < 100)).all():
        raise ValueError("some ids are not arXiv numbers")
    record_attributes(context, _HEP_TH_ROLES)
    years_since_1970 = (year - 70) % 100
    return _build_dated_graph(
        pairs, (12 * years_since_1970 + month - 1).astype("datetime64[M]"), context
    )


def read_hyperlinks(context: ReadContext) -> TemporalGraph:
    """Links in the bodies of posts and in their titles, as two tables with the same columns."""
    body = read_table(context.get_path(), context)
    # `read_table` applies `delimiter` only to the file at `options.path`.
    title_path = context.get_path("edges")
    title_options = context.options.model_copy(update={"path": title_path})
    title = read_table(title_path, replace(context, options=title_options))
    merged_table = replace(
        body,
        columns=[
            stack_columns(list(pair)) for pair in zip(body.columns, title.columns, strict=True)
        ],
        lines=np.concatenate([body.lines, title.lines]),
    )
    edges = read_edges(merged_table)
    for name, role in list(context.roles[body.path.name].items()):
        context.record_column(title_path, name, role)
    return assemble_graph(edges, None, context)


def _read_pairs(stream: IO[bytes]) -> Array:
    """(2, edge), from tab-separated numbers under comment lines."""
    types = {"source": pa.int32(), "target": pa.int32()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(re.sub(rb"\A(#.*\n)+", b"", stream.read(), count=1)),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False),
        pyarrow.csv.ParseOptions(delimiter="\t"),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=[]),
    )
    return np.stack([column.to_numpy() for column in table.columns])


def _build_dated_graph(pairs: Array, dates: Array, context: ReadContext) -> TemporalGraph:
    edges = EdgeList(
        source=NodeIds.from_values(pairs[0]),
        target=NodeIds.from_values(pairs[1]),
        times=Timestamps(dates.astype("datetime64[ns]").view(np.int64), dated=True),
        features=np.empty((len(dates), 0), np.float32),
    )
    return assemble_graph(edges, None, context)
