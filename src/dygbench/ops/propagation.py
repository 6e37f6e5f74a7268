"""Fused propagation of a window's values along each step's edges, forward and backward.

Values are (trial, feature, node), which suits the dense products around them. Propagation
transposes them to node-major order, so that one sparse row serves all trials and features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array, vstack
from torch import Tensor

from dygbench.ops.sparse import SparseOperand

ELEMENTS_PER_RUN = 100_000


@dataclass(frozen=True)
class SparsePropagator:
    """Applies the powers 1 to `num_hops` of several relations' matrices, outside autograd."""

    first_hop: SparseOperand  # the matrices, stacked vertically
    later_hops: SparseOperand  # the matrices, as a block-diagonal matrix
    num_hops: int
    # The nodes of its argument that it reads and writes; None selects all.
    node_index: Tensor | None = None

    @classmethod
    def from_matrices(
        cls, matrices: list[csr_array], num_hops: int, reference: Tensor
    ) -> SparsePropagator:
        """`matrices` holds one (target, source) matrix per relation."""
        stacked = vstack(matrices, "csr") if len(matrices) > 1 else matrices[0]
        first_hop = later_hops = SparseOperand.from_scipy(stacked, reference)
        if num_hops > 1 and len(matrices) > 1:
            later_hops = SparseOperand.from_scipy(block_diag(matrices, "csr"), reference)
        return cls(first_hop, later_hops, num_hops)

    def restrict_to(self, node_index: Tensor) -> SparsePropagator:
        return replace(self, node_index=node_index)

    def forward(self, x: Tensor) -> list[Tensor]:
        """From (trial, feature, node) to (trial, feature x relation, selected node) per hop."""
        selected = self.gather_nodes(x)
        num_trials, _, num_nodes = selected.shape
        rows = _transpose_matrix(selected.reshape(-1, num_nodes))
        hops = []
        for hop in range(self.num_hops):
            rows = (self.later_hops if hop else self.first_hop).matrix @ rows
            hops.append(_transpose_matrix(rows).view(num_trials, -1, num_nodes))
        return hops

    def backward(self, grad_hops: Sequence[Tensor], grad_x: Tensor) -> None:
        """Add the gradient of `forward`'s argument to `grad_x`."""
        num_trials, num_features, _ = grad_x.shape
        rows = None
        for hop in reversed(range(self.num_hops)):
            grad_rows = _transpose_matrix(grad_hops[hop].reshape(num_trials * num_features, -1))
            grad_rows = grad_rows if rows is None else rows.add_(grad_rows)
            rows = (self.later_hops if hop else self.first_hop).transposed @ grad_rows
        assert rows is not None
        self.scatter_nodes(_transpose_matrix(rows).view(num_trials, num_features, -1), grad_x)

    def gather_nodes(self, x: Tensor) -> Tensor:
        if self.node_index is None:
            return x
        return x.gather(2, self.node_index.expand(*x.shape[:2], -1))

    def scatter_nodes(self, x: Tensor, total: Tensor) -> None:
        """Add `x`, which covers the selected nodes, to `total`, which covers all."""
        if self.node_index is None:
            total.add_(x)
        else:
            total.scatter_add_(2, self.node_index.expand(x.shape), x)


type Propagators = list[SparsePropagator | None]  # per step; None if the step has no edges


class FilterCoefficients(NamedTuple):
    """A filter's terms as linear combinations of the values and of their hops."""

    identity: NDArray[np.float64]  # (term,)
    hops: NDArray[np.float64]  # (term, hop, relation)


class WindowFilter(Protocol):
    """What the kernels read of a filter that is bound to the graphs of a window."""

    @property
    def coefficients(self) -> FilterCoefficients: ...

    @property
    def propagators(self) -> Propagators: ...


def propagate_window(graph_filter: WindowFilter, x: Tensor) -> Tensor:
    """The kernel of `dygbench.models.blocks.filters.propagate_window`."""
    identity, hops = graph_filter.coefficients
    assert hops.tolist() == [[[1.0]]], "the filter must have one term, c X + M X"
    return torch.as_tensor(_PropagateWindow.apply(x, graph_filter.propagators, float(identity[0])))


def compute_hops(propagators: Propagators, x: Tensor) -> tuple[Tensor, ...]:
    """The results of `SparsePropagator.forward` at all steps, as one tuple, under autograd."""
    return tuple(_ComputeHops.apply(x, propagators)) if any(propagators) else ()


def _iter_runs(
    propagators: Propagators, shape: torch.Size
) -> Iterator[tuple[slice, SparsePropagator]]:
    """Runs of steps that have the same propagator, as on a static graph, and fit into the cache.

    One product covers a run, whose steps join the trial axis.
    """
    size = max(1, ELEMENTS_PER_RUN // shape[1:].numel())
    for _, group in groupby(range(len(propagators)), lambda step: id(propagators[step])):
        steps = list(group)
        if propagator := propagators[steps[0]]:
            for start in steps[::size]:
                yield slice(start, min(start + size, steps[-1] + 1)), propagator


class _ComputeHops(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, propagators: Propagators) -> tuple[Tensor, ...]:
        ctx.runs, ctx.shape = list(_iter_runs(propagators, x.shape)), x.shape
        outputs: list[Tensor] = []
        for steps, propagator in ctx.runs:
            hops = propagator.forward(x[steps].flatten(0, 1))
            for step_hops in zip(*(hop.split(x.shape[1]) for hop in hops), strict=True):
                outputs += step_hops
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grad_hops: Tensor) -> tuple[Tensor, None]:
        grad_x, stop = grad_hops[0].new_zeros(ctx.shape), 0
        for steps, propagator in ctx.runs:
            num_steps, num_hops = steps.stop - steps.start, propagator.num_hops
            grads = grad_hops[stop : (stop := stop + num_steps * num_hops)]
            if num_steps > 1:
                grads = tuple(torch.cat(grads[hop::num_hops]) for hop in range(num_hops))
            propagator.backward(grads, grad_x[steps].flatten(0, 1))
        return grad_x, None


class _PropagateWindow(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, propagators: Propagators, identity: float) -> Tensor:
        ctx.runs, ctx.identity = list(_iter_runs(propagators, x.shape)), identity
        output = torch.mul(x, identity, out=x.new_empty(x.shape))
        for steps, propagator in ctx.runs:
            [hop] = propagator.forward(x[steps].flatten(0, 1))
            propagator.scatter_nodes(hop, output[steps].flatten(0, 1))
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        grad_x = torch.mul(grad_output, ctx.identity, out=grad_output.new_empty(grad_output.shape))
        for steps, propagator in ctx.runs:
            grad_hop = propagator.gather_nodes(grad_output[steps].flatten(0, 1))
            propagator.backward([grad_hop], grad_x[steps].flatten(0, 1))
        return grad_x, None, None


def _transpose_matrix(matrix: Tensor) -> Tensor:
    """`matrix.T.contiguous()` as a channel shuffle, whose CPU kernel is faster."""
    num_rows, num_columns = matrix.shape
    size = num_rows * num_columns
    pixel = matrix.contiguous().as_strided((1, size, 1, 1), (size, 1, size, size))
    return torch.channel_shuffle(pixel, num_rows).view(num_columns, num_rows)
