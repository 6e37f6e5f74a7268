"""The graphs of a window of consecutive steps, and the sparse matrices of filters on them."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import torch
from scipy.sparse import block_diag, csr_array
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.loaders.graph_filters import EdgeRelation, GraphFilter, WeightedEdges
from dygbench.ops.propagation import FilterCoefficients, Propagators, SparsePropagator
from dygbench.ops.sparse import SparseOperand, sparse_matmul

# If a larger fraction of the nodes has edges, selecting them costs more than it saves.
_MAX_SELECTED_FRACTION = 0.5
# Up to this size, one dense product on a GPU is faster than a sparse product per hop.
_MAX_DENSE_NODES = 1024

type _StepKey = tuple[GraphFilter, int]
type _MatrixKey = tuple[GraphFilter, EdgeRelation, range, bytes | None]


@cache
def _expand_terms(
    graph_filter: GraphFilter, symmetric: bool, static: bool
) -> tuple[list[EdgeRelation], FilterCoefficients]:
    """The relations that can differ on such graphs, and the terms in the basis of their hops."""
    terms = [
        (EdgeRelation(relation.reverse and not symmetric, relation.previous and not static), powers)
        for relation, powers in graph_filter.list_terms()
    ]
    relations = list(dict.fromkeys(relation for relation, _ in terms))
    hops = np.zeros((len(terms), graph_filter.num_hops, len(relations)))
    for term, (relation, powers) in enumerate(terms):
        hops[term, : len(powers) - 1, relations.index(relation)] = powers[1:]
    return relations, FilterCoefficients(np.array([powers[0] for _, powers in terms]), hops)


@dataclass
class GraphSequence:
    """All the graphs of a data set. It caches each step's sparse matrices.

    In its methods, `rows` are ascending node IDs that include every endpoint of the edges in
    question; None selects all nodes.
    """

    offsets: Array  # (step + 1,) into `edges`; a static graph has one step
    edges: WeightedEdges
    symmetric: bool
    reference: Tensor  # has the dtype and the device of the matrices
    exists: Array | None = None  # (step, node); None if the node set is constant
    first_steps: Array | None = None  # (node,) first occurrences; None if all are at step 0
    edge_features: Array | None = None  # (edge, feature), in the order of `edges`

    def __post_init__(self) -> None:
        self._endpoints: dict[_StepKey, Array] = {}
        self._propagators: dict[_StepKey, tuple[Array, SparsePropagator]] = {}
        self._matrices: dict[_MatrixKey, SparseOperand] = {}
        self._dense_terms: dict[GraphFilter, Tensor] = {}

    @property
    def static(self) -> bool:
        return len(self.offsets) == 2

    def get_edges(self, start: int, stop: int, rows: Array | None = None) -> WeightedEdges:
        """The edges of the steps from `start` to `stop` - 1, as indices into `rows`."""
        span = slice(None) if self.static else slice(*self.offsets[[max(start, 0), max(stop, 0)]])
        source, target, weight, num_nodes = self.edges
        edges = WeightedEdges(source[span], target[span], weight[span], num_nodes)
        return edges if rows is None else _reindex_edges(edges, rows)

    def mask_occurred(self, steps: range, rows: Array | None) -> Tensor | None:
        """(step, row): whether the node has occurred by that step; None if that is always true."""
        if self.first_steps is None:
            return None
        first_steps = self.first_steps if rows is None else self.first_steps[rows]
        if first_steps.max() <= steps.start:
            return None
        return torch.as_tensor(
            first_steps <= np.array(steps)[:, None], device=self.reference.device
        )

    def apply_terms(
        self, graph_filter: GraphFilter, steps: range, rows: Array | None, x: Tensor
    ) -> list[Tensor]:
        """Each term of a filter applied to `x` (step x row, column), on each step's own graph."""

        def propagate(relation: EdgeRelation, values: Tensor) -> Tensor:
            return sparse_matmul(self._get_matrix(graph_filter, relation, steps, rows), values)

        return graph_filter.apply_terms(x, propagate, self.symmetric)

    def get_dense_terms(self, graph_filter: GraphFilter) -> Tensor | None:
        """The terms as one matrix (source, term x target); None unless small and static."""
        num_nodes = self.edges.num_nodes
        if not self.static or num_nodes > _MAX_DENSE_NODES:
            return None
        if graph_filter not in self._dense_terms:
            identity = torch.eye(num_nodes).to(self.reference)
            terms = self.apply_terms(graph_filter, range(1, 2), None, identity)
            self._dense_terms[graph_filter] = torch.cat(terms).T.contiguous()
        return self._dense_terms[graph_filter]

    def get_propagator(
        self, graph_filter: GraphFilter, step: int, rows: Array | None
    ) -> SparsePropagator | None:
        """The fused kernels' form of a filter's matrices; None if the step has no edges."""
        key = graph_filter, 0 if self.static else step
        relations, _ = _expand_terms(graph_filter, self.symmetric, self.static)
        if key not in self._endpoints:
            edge_sets = (self._get_relation_edges(relation, step) for relation in relations)
            self._endpoints[key] = list_endpoints(*edge_sets)
        endpoints = self._endpoints[key]
        if not len(endpoints):
            return None
        rows = self._all_nodes if rows is None else rows
        nodes = rows if len(endpoints) > _MAX_SELECTED_FRACTION * len(rows) else endpoints
        if key not in self._propagators or not _are_equal(self._propagators[key][0], nodes):
            matrices = [self._build_matrix(graph_filter, r, step, nodes) for r in relations]
            propagator = SparsePropagator.from_matrices(
                matrices, graph_filter.num_hops, self.reference
            )
            self._propagators[key] = nodes, propagator
        _, propagator = self._propagators[key]
        if nodes is rows:
            return propagator
        node_index = torch.as_tensor(rows.searchsorted(nodes), device=self.reference.device)
        return propagator.restrict_to(node_index)

    @cached_property
    def _all_nodes(self) -> Array:
        return np.arange(self.edges.num_nodes)

    def _get_matrix(
        self, graph_filter: GraphFilter, relation: EdgeRelation, steps: range, rows: Array | None
    ) -> SparseOperand:
        """A block-diagonal matrix with one block per step.

        It is never evicted, because captured graphs hold its address.
        """
        rows_key = None if rows is None else rows.tobytes()
        key = graph_filter, relation, range(len(steps)) if self.static else steps, rows_key
        if key not in self._matrices:
            rows = self._all_nodes if rows is None else rows
            blocks = [self._build_matrix(graph_filter, relation, step, rows) for step in steps]
            matrix = block_diag(blocks, "csr")
            self._matrices[key] = SparseOperand.from_scipy(matrix, self.reference)
        return self._matrices[key]

    def _build_matrix(
        self, graph_filter: GraphFilter, relation: EdgeRelation, step: int, rows: Array
    ) -> csr_array:
        edges = _reindex_edges(self._get_relation_edges(relation, step), rows)
        return graph_filter.build_matrix(edges).to_csr()

    def _get_relation_edges(self, relation: EdgeRelation, step: int) -> WeightedEdges:
        edges = self.get_edges(step - relation.previous, step - relation.previous + 1)
        if relation.previous and self.exists is not None:
            exists = self.exists[step]
            edges = edges.select_edges(exists[edges.source] & exists[edges.target])
        return edges.reverse_edges() if relation.reverse else edges


def list_endpoints(*edge_sets: WeightedEdges) -> Array:
    """The nodes that have an edge, ascending."""
    has_edge = np.zeros(edge_sets[0].num_nodes, bool)
    for edges in edge_sets:
        has_edge[edges.source] = has_edge[edges.target] = True
    return np.flatnonzero(has_edge)


def _reindex_edges(edges: WeightedEdges, rows: Array) -> WeightedEdges:
    row_index = np.empty(edges.num_nodes, np.int64)
    row_index[rows] = np.arange(len(rows))
    return WeightedEdges(row_index[edges.source], row_index[edges.target], edges.weight, len(rows))


def _are_equal(first: Array, second: Array) -> bool:
    return first is second or np.array_equal(first, second)


@dataclass
class GraphWindow:
    """The graphs of consecutive steps, restricted to the nodes that are computed.

    Values on them are (step, trial, feature, node). A trial axis of size 1 is broadcast.
    """

    sequence: GraphSequence | None  # None if these nodes have no edges in these steps
    steps: range
    rows: Array | None = None  # the IDs of the computed nodes, ascending; None selects all
    _bound_filters: dict[GraphFilter, BoundFilter] = field(default_factory=dict)
    _edge_tensors: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)
    _edge_features: dict[int, Tensor] = field(default_factory=dict)

    def bind_filter(self, graph_filter: GraphFilter) -> BoundFilter:
        if graph_filter not in self._bound_filters:
            bound = BoundFilter(graph_filter, self.sequence, self.steps, self.rows)
            self._bound_filters[graph_filter] = bound
        return self._bound_filters[graph_filter]

    def get_edge_tensors(self, step_index: int) -> tuple[Tensor, Tensor]:
        """One step's `edge_index` (2, edge) and `edge_weight` (edge,), in PyG's format."""
        sequence = self.sequence
        assert sequence is not None
        step = 0 if sequence.static else self.steps[step_index]
        if step not in self._edge_tensors:
            edges = sequence.get_edges(step, step + 1, self.rows)
            edge_index = sequence.reference.new_tensor(np.stack(edges[:2]), dtype=torch.int64)
            self._edge_tensors[step] = edge_index, sequence.reference.new_tensor(edges.weight)
        return self._edge_tensors[step]

    def get_edge_features(self, step_index: int) -> Tensor:
        """One step's `edge_attr` (edge, feature). Without edge features, it holds the weight."""
        sequence = self.sequence
        assert sequence is not None
        if sequence.edge_features is None:
            return self.get_edge_tensors(step_index)[1][:, None]
        step = self.steps[step_index]
        if step not in self._edge_features:
            values = sequence.edge_features[slice(*sequence.offsets[step : step + 2])]
            self._edge_features[step] = sequence.reference.new_tensor(values)
        return self._edge_features[step]

    def mask_occurred(self) -> Tensor | None:
        """See `GraphSequence.mask_occurred`. Pooling over nodes must exclude the other nodes."""
        return self.sequence.mask_occurred(self.steps, self.rows) if self.sequence else None

    def select_step(self, step_index: int) -> GraphWindow:
        return GraphWindow(self.sequence, self.steps[step_index : step_index + 1], self.rows)


@dataclass
class BoundFilter:
    """A filter on the graphs of a `GraphWindow`.

    Layer definitions call `stack_terms`. Fused kernels read `coefficients` and `propagators`.
    """

    graph_filter: GraphFilter
    sequence: GraphSequence | None
    steps: range
    rows: Array | None

    def stack_terms(self, x: Tensor, first_index: int = 0) -> Tensor:
        """All terms of `x` (step, trial, feature, node), which starts at that index of the window.

        Returns:
            (step, trial, feature x term, node), in the column order of `flatten_weight`.
        """
        num_steps, num_trials, _, num_nodes = x.shape
        graph_filter, sequence = self.graph_filter, self.sequence
        if (dense_terms := self._dense_terms) is not None:
            return (x @ dense_terms).view(num_steps, num_trials, -1, num_nodes)
        if sequence is None or not graph_filter.num_hops:
            terms = graph_filter.apply_terms(x, lambda _, y: torch.zeros_like(y))
            return terms[0] if len(terms) == 1 else torch.cat(terms, dim=2)
        steps = self.steps[first_index : first_index + num_steps]
        node_major = x.permute(0, 3, 1, 2).contiguous()
        columns = node_major.view(num_steps * num_nodes, -1)
        terms = sequence.apply_terms(graph_filter, steps, self.rows, columns)
        terms = [term.view(node_major.shape) for term in terms]
        return (terms[0] if len(terms) == 1 else torch.cat(terms, dim=3)).permute(0, 2, 3, 1)

    def flatten_weight(self, weight: Tensor) -> Tensor:
        """Merge the last axes of `weight`, (..., term, feature), to multiply `stack_terms`."""
        return (weight if self._dense_terms is None else weight.mT).flatten(-2)

    @cached_property
    def _dense_terms(self) -> Tensor | None:
        if self.sequence is None or self.rows is not None or not self.graph_filter.num_hops:
            return None
        return self.sequence.get_dense_terms(self.graph_filter)

    @property
    def coefficients(self) -> FilterCoefficients:
        if self.sequence is None:
            return _expand_terms(self.graph_filter, True, True)[1]
        return _expand_terms(self.graph_filter, self.sequence.symmetric, self.sequence.static)[1]

    @cached_property
    def propagators(self) -> Propagators:
        sequence, graph_filter = self.sequence, self.graph_filter
        if sequence is None or not self.coefficients.hops.size:
            return [None] * len(self.steps)
        return [sequence.get_propagator(graph_filter, step, self.rows) for step in self.steps]
