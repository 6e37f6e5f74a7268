"""A graph that links each node with its nearest neighbors."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.io.graphs.edge_values import convert_distances_to_weights
from dygbench.io.graphs.series_columns import find_matching_column, read_node_ids
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.numbers import parse_numbers


def has_coordinates(resolver: ColumnResolver) -> bool:
    return (resolver.has_role("latitude") and resolver.has_role("longitude")) or (
        resolver.has_role("x") and resolver.has_role("y")
    )


def take_coordinates(resolver: ColumnResolver) -> tuple[int, int]:
    if resolver.has_role("latitude"):
        return resolver.take_required("latitude"), resolver.take_required("longitude")
    return resolver.take_required("x"), resolver.take_required("y")


def build_nearest_neighbor_graph(
    resolver: ColumnResolver, node_ids: list[str]
) -> tuple[Array, Array, Array, Array]:
    """Source, target and weight of edges in both directions, and the nodes with coordinates."""
    from scipy.spatial import KDTree

    nodes, points = _read_points(resolver, node_ids)
    # Ties in distance are broken by id, not by the order of either file.
    order = np.argsort(np.char.lower(node_ids)[nodes], kind="stable")
    nodes, points = nodes[order], points[order]
    query_count = min(resolver.table.context.options.nearest + 1, len(points))
    distance, neighbor_indices = KDTree(points).query(points, np.arange(1, query_count + 1))
    is_neighbor = neighbor_indices != np.arange(len(points))[:, None]
    is_neighbor[is_neighbor.all(axis=1), -1] = False
    source, target = nodes[is_neighbor.nonzero()[0]], nodes[neighbor_indices[is_neighbor]]
    resolver.table.add_note(f"linked each node with its {query_count - 1} `nearest`.")
    weight = np.tile(convert_distances_to_weights(distance[is_neighbor]), 2)
    return np.append(source, target), np.append(target, source), weight, nodes


def _read_points(resolver: ColumnResolver, node_ids: list[str]) -> tuple[Array, Array]:
    """The nodes that have coordinates, and their Cartesian points. A node may have many rows."""
    table = resolver.table
    is_spherical = resolver.has_role("latitude")
    first, second = take_coordinates(resolver)
    is_main_file = table.path == table.context.options.path
    columns = resolver.take_listed("node") if is_main_file else None
    if not (columns or resolver.unassigned):
        raise resolver.make_missing_role_error("node")
    columns = columns or [
        resolver.take_column(find_matching_column(table, [*resolver.unassigned], node_ids), "node")
    ]
    if not is_main_file:  # the main file's roles are already recorded
        resolver.drop_unassigned()
    row_nodes = read_node_ids(table, columns).find_indices_ignoring_case(node_ids)
    is_used = row_nodes >= 0
    if not is_used.any():
        raise table.make_error(f"node {node_ids[0]!r} has no coordinates, and nor has any other.")
    points = np.c_[parse_numbers(table, first, True), parse_numbers(table, second, True)]
    is_used &= ~np.isnan(points).any(axis=1)
    rows = np.flatnonzero(is_used)
    nodes, first_rows, inverse = np.unique(row_nodes[rows], return_index=True, return_inverse=True)
    if not len(nodes):
        raise table.make_cell_error(first, 0, "is missing, and no node has coordinates.")
    if (has_moved := (points[rows] != points[rows[first_rows]][inverse]).any(axis=1)).any():
        row = rows[has_moved.argmax()]
        raise table.make_cell_error(columns[-1], row, "has other coordinates in an earlier row.")
    if not is_spherical:
        return nodes, points[rows[first_rows]]
    table.refuse_rows(first, np.abs(points[:, 0]) > 90, "is not a latitude.")
    latitude, longitude = np.radians(points[rows[first_rows]]).T
    radius = np.cos(latitude)
    return nodes, np.c_[radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
