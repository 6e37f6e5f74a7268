"""Reads a user's files, and the catalog's files that are ordinary tables."""

from dygbench.data.containers import TemporalGraph
from dygbench.datasets.publishers import jodie
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.graphs.edge_list import assemble_graph
from dygbench.io.graphs.edge_table import read_edges
from dygbench.io.graphs.node_table import read_nodes
from dygbench.io.graphs.series_table import read_series
from dygbench.io.tabular.text import read_table

_EDGE_ROLES = ("source", "target", "time", "step", "weight", "node", "ignore", "categories")
_ROLES_BY_KIND = {
    "events": (*_EDGE_ROLES, "features", "node_features"),
    "snapshots": (*_EDGE_ROLES, "features", "node_features", "label", "edge_features"),
    "series": (
        *_EDGE_ROLES,
        "value",
        "covariates",
        "known_covariates",
        "distance",
        "latitude",
        "longitude",
        "x",
        "y",
    ),
}


def read_user_files(context: ReadContext) -> TemporalGraph:
    path = context.get_path()
    roles = _ROLES_BY_KIND[context.kind] + (("label",) if context.has_event_labels else ())
    if unknown_roles := set(context.options.columns) - set(roles):
        raise DataError(
            f"{path}: for {context.kind}, `columns` has no {min(unknown_roles)!r}; "
            f"it has {', '.join(roles)}."
        )
    if context.get_format_suffix(path) in (".pt", ".pth"):
        from dygbench.io.graphs.pyg import read_pyg

        return read_pyg(context)
    if context.kind_spec.has_static_graph:
        return read_series(context)
    is_jodie = path not in context.in_memory_files and jodie.read_jodie_header(path) is not None
    edges = jodie.read_jodie_edges(context) if is_jodie else read_edges(read_table(path, context))
    nodes = read_nodes(context)
    return assemble_graph(edges, nodes, context)
