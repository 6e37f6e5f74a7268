"""Elliptic's three files. Labels and steps are joined by id, never by position."""

import numpy as np
import pyarrow as pa

from dygbench.data.containers import TemporalGraph
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, NodeList, assemble_graph
from dygbench.io.numeric_files import read_numeric_csv
from dygbench.io.options import get_label_role
from dygbench.io.tabular.node_ids import NodeIds, read_ids
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.text import read_table
from dygbench.io.tabular.timestamps import Timestamps

_CLASSES = {"2": "licit", "1": "illicit"}


def read_elliptic(context: ReadContext) -> TemporalGraph:
    (ids, steps), features = read_numeric_csv(
        context.get_path(), [pa.string(), pa.int64()], header_lines=0
    )
    ids, times = ids.combine_chunks(), Timestamps(steps.to_numpy())

    def find_feature_rows(table: CellTable, column: int) -> np.ndarray:
        rows = read_ids(table, column).find_indices(ids)
        table.refuse_rows(column, rows < 0, f"is not in {context.get_path().name}.")
        return rows

    edge_table = read_table(context.get_path("edges"), context)
    class_table = read_table(context.get_path("nodes"), context)
    feature_roles = ["node", "step", *["node_features"] * features.shape[1]]
    for column, role in enumerate(feature_roles):
        context.record_column(context.get_path(), f"#{column}", role)
    edge_table.assign_roles(["source", "target"])
    class_table.assign_roles(["node", get_label_role(context)])
    codes = read_ids(class_table, 1).find_indices(list(_CLASSES))
    labels = np.full(len(ids), np.nan)
    labels[find_feature_rows(class_table, 0)] = np.where(codes < 0, np.nan, codes)
    edges = EdgeList(
        source=read_ids(edge_table, 0),
        target=read_ids(edge_table, 1),
        times=times.take(find_feature_rows(edge_table, 0)),
        features=np.empty((len(edge_table), 0), np.float32),
    )
    nodes = NodeList(
        node=NodeIds.from_values(ids),
        times=None if context.kind_spec.is_stream else times,
        features=features,
        labels=labels,
        classes=list(_CLASSES.values()),
    )
    return assemble_graph(edges, nodes, context)
