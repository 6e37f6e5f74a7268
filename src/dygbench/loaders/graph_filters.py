"""Graph filters: each term is a polynomial in a sparse matrix made from a snapshot's edges.

A matrix is zero in the row and the column of a node without edges. Only the constant coefficients
act on such a node, so propagation can skip it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import Chebyshev as ChebyshevSeries
from numpy.polynomial import Polynomial
from scipy.sparse import csr_array
from torch import Tensor

from dygbench.data.containers import Array


class WeightedEdges(NamedTuple):
    """A sparse matrix on `num_nodes` nodes that propagates values from `source` to `target`."""

    source: Array
    target: Array
    weight: Array
    num_nodes: int

    def reverse_edges(self) -> WeightedEdges:
        return self._replace(source=self.target, target=self.source)

    def select_edges(self, mask: Array) -> WeightedEdges:
        return WeightedEdges(
            self.source[mask], self.target[mask], self.weight[mask], self.num_nodes
        )

    def remove_self_loops(self) -> WeightedEdges:
        return self.select_edges(self.source != self.target)

    def drop_weights(self) -> WeightedEdges:
        return self._replace(weight=np.ones_like(self.weight))

    def compute_out_degree(self) -> Array:
        return np.bincount(self.source, np.abs(self.weight), self.num_nodes).astype(np.float64)

    def compute_in_degree(self) -> Array:
        return self.reverse_edges().compute_out_degree()

    def scale_weights(
        self, by_source: Array | float = 1.0, by_target: Array | float = 1.0
    ) -> WeightedEdges:
        source_factor = np.broadcast_to(by_source, self.num_nodes)[self.source]
        target_factor = np.broadcast_to(by_target, self.num_nodes)[self.target]
        return self._replace(weight=self.weight * source_factor * target_factor)

    def add_diagonal(self, diagonal: Array) -> WeightedEdges:
        nodes = np.flatnonzero(diagonal)
        pairs = zip(self[:3], (nodes, nodes, diagonal[nodes]), strict=True)
        source, target, weight = map(np.concatenate, pairs)
        return WeightedEdges(source, target, weight, self.num_nodes)

    def to_csr(self) -> csr_array:
        """The (target, source) matrix."""
        weight = self.weight.astype(np.float64, copy=False)
        return csr_array((weight, (self.target, self.source)), (self.num_nodes, self.num_nodes))


class EdgeRelation(NamedTuple):
    """The edges of a matrix: reversed or not, of the current or of the previous snapshot."""

    reverse: bool = False
    previous: bool = False


type FilterTerm = tuple[EdgeRelation, tuple[float, ...]]  # coefficients, by ascending power


@dataclass(frozen=True)
class GraphFilter(ABC):
    """Term k maps X to sum_p c_kp M^p X, where M is `build_matrix` of the term's relation."""

    @abstractmethod
    def list_terms(self) -> list[FilterTerm]:
        """Each term's relation and its coefficients c_k."""

    @abstractmethod
    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        """M, from the edges of one relation."""

    @property
    def num_hops(self) -> int:
        return max(len(coefficients) for _, coefficients in self.list_terms()) - 1

    def apply_terms(
        self,
        x: Tensor,
        propagate: Callable[[EdgeRelation, Tensor], Tensor],
        symmetric: bool = False,
    ) -> list[Tensor]:
        """Apply each term to `x`.

        Args:
            x: (node, column).
            propagate: Multiplies a tensor shaped like `x` by a relation's matrix M.
            symmetric: Whether the reverse relations equal the forward ones.

        Returns:
            One tensor per term, shaped like `x`.
        """
        powers_by_relation: dict[EdgeRelation, list[Tensor]] = {}
        terms = []
        for relation, coefficients in self.list_terms():
            relation = relation._replace(reverse=relation.reverse and not symmetric)
            powers = powers_by_relation.setdefault(relation, [x])
            while len(powers) < len(coefficients):
                powers.append(propagate(relation, powers[-1]))
            terms.append(_sum_weighted(coefficients, powers))
        return terms


@dataclass(frozen=True)
class Identity(GraphFilter):
    """One term that ignores the graph."""

    def list_terms(self) -> list[FilterTerm]:
        return [(EdgeRelation(), (1.0,))]

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        return edges.select_edges(np.zeros(len(edges.source), bool))


@dataclass(frozen=True)
class Chebyshev(GraphFilter):
    """T_0 to T_(k-1) of 2 L / lambda - I, with L from out-degrees and without self-loops."""

    k: int
    normalization: str

    def list_terms(self) -> list[FilterTerm]:
        # At a node without edges, 2 L / lambda - I is -1 if L = D - A and 0 otherwise.
        scaled_laplacian = Polynomial([-1.0 if self.normalization == "none" else 0.0, 1.0])
        polynomials = (ChebyshevSeries.basis(order)(scaled_laplacian) for order in range(self.k))
        return [(EdgeRelation(), tuple(polynomial.coef)) for polynomial in polynomials]

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        edges = edges.remove_self_loops()
        degree = edges.compute_out_degree()
        if self.normalization == "none":
            max_degree = degree.max(initial=0) or 1.0  # lambda = 2 max_degree
            return edges.scale_weights(-1 / max_degree).add_diagonal(degree / max_degree)
        if self.normalization == "sym":
            inverse_sqrt = invert_nonzero(np.sqrt(degree))
            return edges.scale_weights(-inverse_sqrt, inverse_sqrt)
        return edges.scale_weights(-invert_nonzero(degree))


@dataclass(frozen=True)
class Diffusion(GraphFilter):
    """The powers below k of the forward and the reverse random walk."""

    k: int

    def list_terms(self) -> list[FilterTerm]:
        walks = [
            (EdgeRelation(reverse), (0.0,) * power + (1.0,))
            for reverse in (False, True)
            for power in range(1, self.k)
        ]
        return Identity().list_terms() + walks

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        return edges.scale_weights(invert_nonzero(edges.compute_out_degree()))


@dataclass(frozen=True)
class Relational(GraphFilter):
    """The identity, then the means over in- and out-neighbors in this and the previous step."""

    def list_terms(self) -> list[FilterTerm]:
        relations = [
            EdgeRelation(reverse, previous)
            for previous in (False, True)
            for reverse in (False, True)
        ]
        return Identity().list_terms() + [(relation, (0.0, 1.0)) for relation in relations]

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        edges = edges.drop_weights()
        return edges.scale_weights(by_target=invert_nonzero(edges.compute_in_degree()))


@dataclass(frozen=True)
class GCN(GraphFilter):
    """A + I; under `sym`, D^(-1/2) (A + I) D^(-1/2), where D holds the in-degrees of A + I."""

    normalization: str = "sym"

    def list_terms(self) -> list[FilterTerm]:
        return [(EdgeRelation(), (1.0, 1.0))]

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        edges = edges.remove_self_loops()
        if self.normalization == "none":
            return edges
        degree = edges.compute_in_degree() + 1
        return edges.scale_weights(degree**-0.5, degree**-0.5).add_diagonal(1 / degree - 1)


@dataclass(frozen=True)
class NeighborSum(GraphFilter):
    """The unweighted sum over a node's in-neighbors."""

    def list_terms(self) -> list[FilterTerm]:
        return [(EdgeRelation(), (0.0, 1.0))]

    def build_matrix(self, edges: WeightedEdges) -> WeightedEdges:
        return edges.drop_weights()


def invert_nonzero(values: Array) -> Array:
    """1 / `values`, and 0 where `values` is 0."""
    return np.asarray(np.divide(1, values, out=np.zeros_like(values), where=values != 0))


def _sum_weighted(coefficients: tuple[float, ...], powers: list[Tensor]) -> Tensor:
    pairs = zip(coefficients, powers, strict=False)
    (coefficient, total), *remaining = (pair for pair in pairs if pair[0])
    total = total if coefficient == 1 else total * coefficient
    for coefficient, power in remaining:
        total = torch.add(total, power, alpha=coefficient)
    return total
