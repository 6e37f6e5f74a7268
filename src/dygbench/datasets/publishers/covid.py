"""FB-Covid19: a graph of movements for each day, and each region's new cases."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from dygbench.config.reader_options import ReaderOptions
from dygbench.data.containers import Array, TemporalGraph
from dygbench.io.archives import iter_members
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import EdgeList, NodeList, assemble_graph
from dygbench.io.graphs.series_table import read_observations
from dygbench.io.options import get_label_role, get_node_feature_role
from dygbench.io.tabular.cells import stack_columns
from dygbench.io.tabular.node_ids import NodeIds
from dygbench.io.tabular.numbers import parse_numbers
from dygbench.io.tabular.text import read_table
from dygbench.io.tabular.timestamps import Timestamps


def read_covid(context: ReadContext) -> TemporalGraph:
    country, path = context.publisher_options["country"], context.get_path()
    member_context = replace(context, options=ReaderOptions(), roles={}, notes=[])
    graphs = {}
    with iter_members(path) as members:
        for name, stream in members.items():
            if match := re.search(rf"\b{country}/graphs/\w+_([\d-]{{10}})\.csv$", name):
                day = np.datetime64(match[1], "ns").astype(np.int64)
                graphs[day] = read_table(path / name, member_context, stream.read())
        (name,) = [name for name in members if name.endswith(f"{country.lower()}_labels.csv")]
        labels = read_table(path / name, member_context, members[name].read())
    case_options = ReaderOptions(layout="column_per_date", columns={"node": "name"})
    cases = read_observations(
        replace(labels, context=replace(member_context, options=case_options))
    )
    source, target = (
        NodeIds.from_values(
            stack_columns([graph.columns[column] for graph in graphs.values()]).combine_chunks()
        )
        for column in (0, 1)
    )
    movement_counts = np.concatenate([parse_numbers(graph, 2) for graph in graphs.values()]).astype(
        np.float32
    )
    edges = EdgeList(
        source=source,
        target=target,
        times=Timestamps(np.repeat(list(graphs), list(map(len, graphs.values()))), dated=True),
        features=movement_counts[:, None],
        weight=movement_counts,
    )
    valid_mask = (
        np.minimum(source.find_indices(cases.node_ids), target.find_indices(cases.node_ids)) >= 0
    )
    if not valid_mask.all():
        context.add_note(
            path, f"dropped {(~valid_mask).sum():,} edges of regions without case counts."
        )
    has_graph = np.isin(cases.times.values, list(graphs))
    _record_columns(context, country, member_context.roles[labels.path.name], has_graph)
    counts = cases.values[has_graph].reshape(-1, 1)
    nodes = NodeList(
        node=NodeIds.from_values(cases.node_ids * int(has_graph.sum())),
        times=Timestamps(np.repeat(cases.times.values[has_graph], len(cases.node_ids)), dated=True),
        features=np.nan_to_num(counts),
        labels=counts[:, 0],
    )
    return assemble_graph(
        edges.take(valid_mask), None if context.kind_spec.is_stream else nodes, context
    )


def _record_columns(
    context: ReadContext, country: str, case_roles: dict[str, str], has_graph: Array
) -> None:
    """`has_graph` has an entry for each date column among `case_roles`."""
    edge_value_role = "features" if context.kind_spec.is_stream else "weight"
    for column, role in enumerate(("source", "target", edge_value_role)):
        context.record_column(Path(f"{country} graphs"), f"#{column}", role)
    labels_path, date_mask = Path(f"{country.lower()}_labels.csv"), iter(has_graph)
    for name, role in case_roles.items():
        if role != "time":
            context.record_column(labels_path, name, role)
        elif next(date_mask):
            context.record_column(labels_path, name, get_node_feature_role(context))
            context.record_column(labels_path, name, get_label_role(context))
        else:
            context.record_column(labels_path, name, f"{UNUSED}no graph on this date")
