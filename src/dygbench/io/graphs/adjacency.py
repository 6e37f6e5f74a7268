"""A series' graph, from an edge list, a matrix or coordinates."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.archives import read_input
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.graphs.coordinates import build_nearest_neighbor_graph, has_coordinates
from dygbench.io.graphs.edge_table import take_endpoint_columns
from dygbench.io.graphs.edge_values import (
    are_distances,
    convert_distances_to_weights,
    mask_distances,
)
from dygbench.io.graphs.series_columns import find_matching_column
from dygbench.io.options import GRAPH_ROLES, refuse_options
from dygbench.io.pickles import StoredSparseMatrix, load_restricted_pickle
from dygbench.io.tabular.cells import infer_cell_type
from dygbench.io.tabular.column_roles import ColumnResolver
from dygbench.io.tabular.node_ids import NodeIds, read_ids, require_unique_ids
from dygbench.io.tabular.numbers import is_numeric, parse_matrix, parse_numbers
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.text import read_table


@dataclass(frozen=True)
class StaticGraph:
    """A weighted graph. `source`, `target` and `weight` are (edge,), with nodes as indices."""

    source: Array
    target: Array
    weight: Array
    named_nodes: Array | None = None  # the nodes that the file names, if it has ids
    is_edge_list: bool = False  # if so, a node that it does not name may be an isolated one

    @classmethod
    def from_matrix(cls, weights: Any, num_nodes: int, path: Path) -> StaticGraph:
        """From a dense or a sparse matrix whose rows are sources."""
        if weights.shape != (num_nodes, num_nodes):
            raise DataError(
                f"{path} has the shape {weights.shape}, but there are {num_nodes} nodes."
            )
        if not isinstance(weights, np.ndarray):
            weights = weights.tocsr()
        source, target = weights.nonzero()
        weight = np.asarray(weights[source, target], np.float32).ravel()
        if not (np.isfinite(weight) & (weight >= 0)).all():
            raise DataError(f"{path} has weights that are negative or not finite.")
        return cls(source, target, weight)

    def select_nodes(self, mask: Array) -> StaticGraph:
        """The subgraph of the nodes at which `mask` is true, renumbered from 0."""
        index, is_kept = np.cumsum(mask) - 1, mask[self.source] & mask[self.target]
        named = self.named_nodes
        return replace(
            self,
            source=index[self.source[is_kept]],
            target=index[self.target[is_kept]],
            weight=self.weight[is_kept],
            named_nodes=None if named is None else index[named[mask[named]]],
        )

    def reindex_nodes(self, new_indices: Array, directed: bool) -> tuple[Array, Array, Array]:
        """Sorted distinct edges under `new_indices`; duplicates keep their largest weight."""
        source, target, weight = new_indices[self.source], new_indices[self.target], self.weight
        if not directed:
            source, target = np.append(source, target), np.append(target, source)
            weight = np.tile(weight, 2)
        keys = source.astype(np.int64) << 32 | target
        order = np.lexsort((-weight, keys))
        edge_indices = order[(np.diff(keys[order], prepend=-1) > 0) & (weight[order] > 0)]
        return source[edge_indices], target[edge_indices], weight[edge_indices].astype(np.float32)


def read_adjacency(
    node_ids: list[str], context: ReadContext, file_ids: list[str] | None = None
) -> StaticGraph:
    """The graph over `node_ids`, a selection from `file_ids`; edges of other nodes are dropped."""
    path = context.options.edges
    if path is None:
        refuse_edge_options(context)
        return StaticGraph(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    ids = list(dict.fromkeys([*node_ids, *(file_ids or [])]))
    # The nodes of a matrix without names, by its size.
    orders_by_size = {
        len(order): NodeIds.from_values(order).find_indices(ids)
        for order in (file_ids, node_ids)
        if order
    }
    if context.is_array_file(path):
        graph = _read_stored_matrix(path, ids, orders_by_size, context)
    else:
        table = _read_graph_table(path, context)
        if table.names is not None or {"x", "latitude"} & {*context.options.columns}:
            resolver = ColumnResolver(table)
            if has_coordinates(resolver) and not _is_labeled_matrix(table, ids):
                refuse_options(context, ("edge_values",), "a graph from coordinates")
                return StaticGraph(*build_nearest_neighbor_graph(resolver, node_ids))
        graph = _read_matrix_or_list(table, ids, orders_by_size)
    refuse_options(context, ("nearest",), "a graph that is not given by coordinates")
    return graph.select_nodes(np.arange(len(ids)) < len(node_ids))


def refuse_edge_options(context: ReadContext) -> None:
    """Raise on the options that need `edges`. `nearest` also applies to `graph`."""
    names = ("edge_values",) if context.options.graph else ("nearest", "edge_values")
    refuse_options(context, names, "a series without `edges`")


def _read_graph_table(path: Path, context: ReadContext) -> CellTable:
    """With those of `columns` that can refer to this file."""
    table, columns = read_table(path, context), context.options.columns
    if path == context.options.path:
        return table
    graph_columns = {role: columns[role] for role in columns if role in (*GRAPH_ROLES, "ignore")}
    options = context.options.model_copy(update={"columns": graph_columns})
    return replace(table, context=replace(context, options=options))


def _read_matrix_or_list(
    table: CellTable, node_ids: list[str], orders_by_size: dict[int, Array]
) -> StaticGraph:
    if table.width in orders_by_size and _is_unlabeled_matrix(table, node_ids):
        order = orders_by_size[table.width]
        return _read_matrix(table, list(range(table.width)), order, order)
    if table.names is None and _starts_with_header(table, node_ids):
        table = table.promote_header()
    if _is_labeled_matrix(table, node_ids):
        return _read_labeled_matrix(table, node_ids)
    if table.width > 4 and abs(table.width - len(table)) <= 1:
        raise table.make_error(
            f"this appears to be a matrix of {len(table)} rows, but not one over the "
            f"{min(orders_by_size)} nodes of the readings ({', '.join(node_ids[:3])}, ...). "
            "List any column of the readings that is not a node under "
            "`columns: {covariates: [...]}` or `columns: {ignore: [...]}`."
        )
    return _read_edge_list(ColumnResolver(table), node_ids)


def _read_stored_matrix(
    path: Path, node_ids: list[str], orders_by_size: dict[int, Array], context: ReadContext
) -> StaticGraph:
    is_pickle = context.get_format_suffix(path) in (".pkl", ".pickle")
    names, weights = _unpickle_matrix(path) if is_pickle else (None, _load_matrix(path, context))
    num_nodes = weights.shape[0] if weights.ndim else 0
    if names is None:
        order = orders_by_size.get(num_nodes, orders_by_size[min(orders_by_size)])
    else:
        order = NodeIds.from_values(names).find_indices_ignoring_case(node_ids)
        if order.min() < 0:
            raise DataError(f"{path}: {names[order.argmin()]!r} is not a node of the readings.")
        if len(set(names)) < len(names):
            raise DataError(f"{path} lists a node id more than once.")
    graph, is_distance = _convert_matrix(weights, order, order, path, context)
    context.record_column(path, "matrix", "distance" if is_distance else "weight")
    return graph if names is None else replace(graph, named_nodes=order)


def _unpickle_matrix(path: Path) -> tuple[list[str] | None, Any]:
    """A matrix, or DCRNN's (ids, index of each id, matrix)."""
    try:
        stored = load_restricted_pickle(path)
        if isinstance(stored, StoredSparseMatrix):
            return None, stored.to_scipy()
        if isinstance(stored, np.ndarray):
            return None, stored
        if isinstance(stored, list | tuple) and len(stored) == 3 and len(stored[0]):
            return [str(name) for name in stored[0]], np.asarray(stored[2])
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is not a valid pickle of arrays: {error}.") from None
    raise DataError(f"{path} contains neither a matrix nor (ids, index of each id, matrix).")


def _load_matrix(path: Path, context: ReadContext) -> Any:
    from scipy.sparse import load_npz

    try:
        if context.get_format_suffix(path) == ".npz":
            return load_npz(context.get_readable(path))
        return np.lib.format.read_array(io.BytesIO(read_input(path, context)), allow_pickle=False)
    except (ValueError, OSError, EOFError) as error:
        raise DataError(f"{path} is not a NumPy array or a SciPy sparse matrix: {error}") from None


def _convert_matrix(
    values: Any, row_nodes: Array, column_nodes: Array, path: Path, context: ReadContext
) -> tuple[StaticGraph, bool]:
    """The graph, and whether `values` are distances."""
    num_nodes = len(column_nodes)
    is_dense = isinstance(values, np.ndarray)
    is_valid = is_dense and values.dtype.kind in "biuf"
    finite = np.nan_to_num(values, posinf=0) if is_valid else values
    if is_dense and not is_valid:
        raise DataError(f"{path} contains {values.dtype}, not numbers.")
    graph = StaticGraph.from_matrix(finite, num_nodes, path)
    source, target = row_nodes[graph.source], column_nodes[graph.target]
    is_loop = source == target
    is_complete = num_nodes > 2 and (~is_loop).sum() == num_nodes * (num_nodes - 1)
    has_infinity = is_dense and bool(np.isinf(values).any())
    if not are_distances(graph.weight, is_loop, is_complete or has_infinity, path, context):
        if has_infinity:
            raise DataError(f"{path} has weights that are not finite.")
        return StaticGraph(source, target, graph.weight), False
    if not is_dense:
        return StaticGraph(
            source, target, convert_distances_to_weights(graph.weight.astype(np.float64))
        ), True
    rows, columns = np.nonzero(mask_distances(values, row_nodes[:, None] == column_nodes))
    weight = convert_distances_to_weights(values[rows, columns].astype(np.float64))
    return StaticGraph(row_nodes[rows], column_nodes[columns], weight), True


def _is_unlabeled_matrix(table: CellTable, node_ids: list[str]) -> bool:
    is_square = table.names is None and table.width == len(table)
    # Three edges among three nodes are square too.
    endpoints = NodeIds.from_values(
        table.get_row(0)[:2] + table.get_row(-1)[:2]
    ).find_indices_ignoring_case(node_ids)
    return is_square and (table.width > 3 or endpoints.min() < 0)


def _is_matrix_header(names: list[str], row_count: int, node_ids: list[str]) -> bool:
    """Whether `names` are one node for each row, and at most one label besides."""
    node_count = len({*NodeIds.from_values(names).find_indices_ignoring_case(node_ids)} - {-1})
    has_all_nodes = node_count == len(node_ids)
    return node_count == row_count and (has_all_nodes or node_count >= max(len(names) - 1, 3))


def _is_labeled_matrix(table: CellTable, node_ids: list[str]) -> bool:
    row_counts = (len(table), len(node_ids))
    return any(_is_matrix_header(table.names or [""], count, node_ids) for count in row_counts)


def _starts_with_header(table: CellTable, node_ids: list[str]) -> bool:
    """Whether the first row lists all the nodes, or is words above a row that has nodes."""
    if len(table) < 2:
        return False
    first, second = (
        {*NodeIds.from_values(table.get_row(row)).find_indices_ignoring_case(node_ids)} - {-1}
        for row in (0, 1)
    )
    is_wide = table.width > 3 or len(first) == len(node_ids)
    if is_wide and _is_matrix_header(table.get_row(0), len(table) - 1, node_ids):
        return True
    return not first and bool(second) and "number" not in map(infer_cell_type, table.get_row(0))


def _read_matrix(
    table: CellTable, columns: list[int], row_nodes: Array, column_nodes: Array
) -> StaticGraph:
    table.add_note("read as a matrix whose rows are sources.")
    values = parse_matrix(table, columns, missing_allowed=True)
    graph, is_distance = _convert_matrix(values, row_nodes, column_nodes, table.path, table.context)
    for column in columns:
        table.assign_role(column, "distance" if is_distance else "weight")
    return graph


def _read_labeled_matrix(table: CellTable, node_ids: list[str]) -> StaticGraph:
    """Without labels, the rows follow the columns."""
    column_nodes = NodeIds.from_values(table.names or []).find_indices_ignoring_case(node_ids)
    columns, non_node_columns = (
        np.flatnonzero(column_nodes >= 0).tolist(),
        np.flatnonzero(column_nodes < 0).tolist(),
    )
    require_unique_ids(table.transpose_header(columns), 0)
    row_nodes = column_nodes = column_nodes[columns]
    if non_node_columns:
        label_column = find_matching_column(table, non_node_columns, node_ids)
        require_unique_ids(table, label_column)
        row_nodes = _read_node_indices(table, label_column, node_ids)
        for column in non_node_columns:
            table.assign_role(column, "node" if column == label_column else f"{UNUSED}not a node")
    return replace(_read_matrix(table, columns, row_nodes, column_nodes), named_nodes=column_nodes)


def _read_node_indices(table: CellTable, column: int, node_ids: list[str]) -> Array:
    indices = read_ids(table, column).find_indices_ignoring_case(node_ids)
    table.refuse_rows(
        column, indices < 0, f"is not a node of the readings ({', '.join(node_ids[:3])}, ...)."
    )
    return indices


def _read_edge_list(resolver: ColumnResolver, node_ids: list[str]) -> StaticGraph:
    table, edge_values = resolver.table, resolver.table.context.options.edge_values
    source, target = (
        _read_node_indices(table, column, node_ids) for column in take_endpoint_columns(resolver)
    )
    column, is_distance = _find_value_column(resolver)
    values = np.ones(len(table))
    if column is None:
        refuse_options(table.context, ("edge_values",), "an edge list without one column of values")
    else:
        values, is_loop = parse_numbers(table, column), source == target
        table.refuse_rows(column, values < 0, "is negative.")
        if is_distance is None or edge_values:
            is_distance = are_distances(
                values, is_loop, bool(is_loop.any()), table.path, table.context
            )
        resolver.take_column(column, "distance" if is_distance else "weight")
    resolver.drop_unassigned()
    weight = convert_distances_to_weights(values) if is_distance else values
    return StaticGraph(source, target, weight, np.union1d(source, target), is_edge_list=True)


def _find_value_column(resolver: ColumnResolver) -> tuple[int | None, bool | None]:
    """An edge list's column of values, and whether they are distances; None if unknown."""
    table = resolver.table
    # A copy, since `edge_values` may override the role that the column's name suggests.
    trial_resolver = ColumnResolver(replace(table, context=replace(table.context, roles={})))
    trial_resolver.unassigned = dict(resolver.unassigned)
    if (
        "distance" not in resolver.requested
        and (column := trial_resolver.take_optional("weight")) is not None
    ):
        return column, False
    if (column := trial_resolver.take_optional("distance")) is not None:
        return column, True
    numeric = [column for column in resolver.unassigned if is_numeric(table, column)]
    is_only_column = table.names is None and len(resolver.unassigned) == 1
    if "weight" in resolver.requested or not (is_only_column or table.context.options.edge_values):
        return None, None
    candidates = list(resolver.unassigned) if is_only_column else numeric
    return candidates[0] if len(candidates) == 1 else None, None
