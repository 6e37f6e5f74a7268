"""The link data sets of the Temporal Graph Benchmark. Their columns are read by position."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array, EventData, TemporalGraph
from dygbench.datasets.publishers import dyglib
from dygbench.errors import DataError
from dygbench.io.archives import list_member_names
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, assemble_graph
from dygbench.io.graphs.edge_table import NO_EDGE_FEATURES_REASON
from dygbench.io.negative_lists import attach_negative_lists
from dygbench.io.numeric_files import read_header, read_numeric_csv
from dygbench.io.options import record_attributes, refuse_options, refuse_table_options
from dygbench.io.tabular.cells import factorize_cells
from dygbench.io.tabular.feature_selection import OUTCOME_REASON
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.timestamps import parse_numeric_times

MAX_NODE_ID = 10_000_000  # every smaller id becomes a node; tgbl-comment has under 1 million
_MAX_COMMENT_WORDS = 5000  # TGB's divisor of a comment's length


class _Events(NamedTuple):
    """A table's columns with TGB's node ids, and the role of each column of the file."""

    source: Array
    target: Array
    times: Array
    features: Array
    roles: list[str]


def read_tgb(context: ReadContext) -> TemporalGraph:
    """`path` is the archive, or its edge list alone. As events, a node's index is TGB's id."""
    refuse_options(context, ["nodes", "bipartite", "time_unit"], "TGB's files")
    refuse_table_options(context)
    if context.has_event_labels:
        raise DataError(f"{context.get_path()}: TGB's link data sets serve only `task: link`.")
    path, options = context.get_path(), context.publisher_options
    is_archive = len(list_member_names(path)) > 1
    member = _get_member_name(context, "edgelist", "csv") if is_archive else None
    header = read_header(path, member)
    events = _LAYOUT_READERS[options["layout"]](context, member, header)
    roles = events.roles
    if not context.kind_spec.is_stream:
        roles = [UNUSED + NO_EDGE_FEATURES_REASON if r == "features" else r for r in roles]
    names = [name or f"#{index}" for index, name in enumerate(header)]
    record_attributes(context, dict(zip(names, roles, strict=False)))
    edges = EdgeList(
        source=NodeIds.from_values(events.source),
        target=NodeIds.from_values(events.target),
        times=parse_numeric_times(events.times, "none"),
        features=events.features,
    )
    # Ids that count by first appearance interleave the two sides of a bipartite graph.
    bipartite = None if options["layout"] == "bipartite" else False
    reader_options = context.options.model_copy(update={"bipartite": bipartite})
    graph = assemble_graph(edges, None, replace(context, options=reader_options))
    if not isinstance(graph, EventData):
        return graph
    graph = _index_by_id(graph)
    # The lists belong to the splits of the whole stream.
    if options.get("negatives") and is_archive and context.options.first is None:
        members = [_get_member_name(context, f"{split}_ns", "pkl") for split in ("val", "test")]
        record_attributes(context, dict.fromkeys(members, "negatives"))
        return attach_negative_lists(graph, path, members)
    return graph


def _get_member_name(context: ReadContext, content: str, suffix: str) -> str:
    options = context.publisher_options
    version = f"_v{options['version']}" if "version" in options else ""
    return f"tgbl-{options['name']}_{content}{version}.{suffix}"


def _read_bipartite(context: ReadContext, member: str | None, header: list[str]) -> _Events:
    """Source, destination, time, label, features. DyGLib's tables have a row number first."""
    num_skipped = int(header[1:] == list(dyglib.COLUMN_TYPES))
    key_types = [pa.int64()] * (2 + num_skipped) + [pa.float64()] * 2
    columns, features = read_numeric_csv(context.get_path(), key_types, 1, member)
    source, target, times, _ = (column.to_numpy() for column in columns[num_skipped:])
    lowest, highest = min(source.min(), target.min()), max(source.max(), target.max())
    if lowest < 0 or highest > MAX_NODE_ID:
        raise ValueError(f"its node ids span {lowest} to {highest}; allowed: 0 to {MAX_NODE_ID:,}")
    roles = [f"{UNUSED}row number"] * num_skipped + ["source", "target", "time"]
    roles += [UNUSED + OUTCOME_REASON, *["features"] * features.shape[1]]
    return _Events(source, target + source.max() + 1, times, features, roles)


def _read_weighted(context: ReadContext, member: str | None, header: list[str]) -> _Events:
    """Time, source, destination, weight. The feature is log2 of the weight, with 0 read as 1."""
    events = _read_named_nodes(context, member, header, num_features=1)
    if (events.features < 0).any():
        raise ValueError("a weight is negative")
    return events._replace(features=np.log2(np.where(events.features, events.features, 1)))


def _read_comments(context: ReadContext, member: str | None, header: list[str]) -> _Events:
    """Time, source, destination, number of words, score."""
    events = _read_named_nodes(context, member, header, num_features=2)
    return events._replace(features=events.features / np.float32([_MAX_COMMENT_WORDS, 1]))


def _read_flights(context: ReadContext, member: str | None, header: list[str]) -> _Events:
    """Time, origin, destination, call sign, aircraft type."""
    return _read_named_nodes(context, member, header, num_texts=2)


def _read_named_nodes(
    context: ReadContext,
    member: str | None,
    header: list[str],
    num_features: int = 0,
    num_texts: int = 0,
) -> _Events:
    """Time, source, destination, then text or features. Ids count by first appearance."""
    roles = ["time", "source", "target", *[f"{UNUSED}text"] * num_texts]
    roles += ["features"] * num_features
    if len(header) != len(roles):
        raise ValueError(f"its header has {len(header)} columns, not {len(roles)}")
    key_types = [pa.int64(), *[pa.string()] * (2 + num_texts)]
    [times, source, target, *_], features = read_numeric_csv(
        context.get_path(), key_types, 1, member
    )
    if features.shape[1] != num_features:
        raise ValueError(f"its rows have {len(key_types) + features.shape[1]} columns")
    cells = pc.utf8_trim_whitespace(pa.chunked_array([*source.chunks, *target.chunks]))
    names, codes = factorize_cells(cells)
    if pc.any(pc.equal(names, "")).as_py():
        raise ValueError("a source or destination is empty")
    endpoints = codes.reshape(2, -1).T  # an event's source precedes its destination
    _, first_positions = np.unique(endpoints, return_index=True)
    ids = np.argsort(np.argsort(first_positions))[endpoints]
    return _Events(ids[:, 0], ids[:, 1], times.to_numpy(), features, roles)


def _index_by_id(graph: EventData) -> EventData:
    """Add a node for each unused id, since TGB draws negatives from a range of ids."""
    ids = np.array(graph.node_ids).astype(np.int32)
    node_ids = list(map(str, range(ids.max() + 1)))
    return replace(graph, node_ids=node_ids, source=ids[graph.source], target=ids[graph.target])


_LAYOUT_READERS: dict[str, Callable[[ReadContext, str | None, list[str]], _Events]] = {
    "bipartite": _read_bipartite,
    "weighted": _read_weighted,
    "comments": _read_comments,
    "flights": _read_flights,
}
