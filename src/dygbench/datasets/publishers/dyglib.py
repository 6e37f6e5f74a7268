"""DyGLib's archives: the table `ml_<name>.csv`, and its edge features in `ml_<name>.npy`."""

import io

import numpy as np
import pyarrow as pa

from dygbench.data.containers import Array, TemporalGraph
from dygbench.io.archives import list_member_names, read_unpacked
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, assemble_graph
from dygbench.io.graphs.edge_table import NO_EDGE_FEATURES_REASON
from dygbench.io.numeric_files import read_header, read_numeric_csv
from dygbench.io.options import record_attributes, refuse_options, refuse_table_options
from dygbench.io.tabular.class_labels import convert_class_indices
from dygbench.io.tabular.feature_selection import OUTCOME_REASON
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.timestamps import parse_numeric_times

# The columns after an unnamed row number.
COLUMN_TYPES = {
    "u": pa.int64(),
    "i": pa.int64(),
    "ts": pa.float64(),
    "label": pa.float64(),
    "idx": pa.int64(),
}


def read_dyglib(context: ReadContext) -> TemporalGraph:
    """`path` is the archive, or the table alone. Node ids are DyGLib's, which count from 1."""
    refuse_options(context, ["nodes"], "DyGLib's files")
    refuse_table_options(context, applicable=("time_unit",))
    path, stem = context.get_path(), f"ml_{context.publisher_options['name']}"
    member_names = list_member_names(path)
    member = f"{stem}.csv" if len(member_names) > 1 else None
    header = read_header(path, member)
    if header[1:] != list(COLUMN_TYPES):
        raise ValueError(f"the header is {','.join(header)[:80]!r}, not ',u,i,ts,label,idx'")
    columns, _ = read_numeric_csv(path, [pa.int64(), *COLUMN_TYPES.values()], 1, member)
    _, source, target, times, labels, feature_rows = (column.to_numpy() for column in columns)
    label_role = "label" if context.has_event_labels else UNUSED + OUTCOME_REASON
    roles = {"u": "source", "i": "target", "ts": "time", "label": label_role}
    record_attributes(context, roles | {"idx": f"{UNUSED}the row of the event's features"})
    features = np.empty((len(times), 0), np.float32)
    if member:
        features = _read_features(context, f"{stem}.npy", feature_rows)
    else:
        context.add_note(path, f"there is no {stem}.npy, so the events have no features.")
    edges = EdgeList(
        source=NodeIds.from_values(source),
        target=NodeIds.from_values(target),
        times=parse_numeric_times(times, context.options.time_unit or "none"),
        features=features,
        labels=convert_class_indices(labels, path, context) if context.has_event_labels else None,
    )
    return assemble_graph(edges, None, context)


def _read_features(context: ReadContext, member: str, rows: Array) -> Array:
    """(event, feature), without the columns that are zero throughout."""
    path = context.get_path()
    stored = np.load(io.BytesIO(read_unpacked(path, member)), allow_pickle=False)
    if stored.ndim != 2 or not 0 < rows.min() <= rows.max() < len(stored):
        raise ValueError(f"{member} has the shape {stored.shape}, but `idx` must name its rows")
    features = stored.astype(np.float32)[rows]
    if not np.isfinite(features).all():
        raise ValueError(f"{member} has features that are not finite")
    features = features[:, features.any(axis=0)]
    role = "features" if features.size else f"{UNUSED}all zeros"
    is_stream = context.kind_spec.is_stream
    context.record_column(path, member, role if is_stream else UNUSED + NO_EDGE_FEATURES_REASON)
    return np.ascontiguousarray(features)
