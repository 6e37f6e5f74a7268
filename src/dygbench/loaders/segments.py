"""Selects the nodes that are computed in each step. Every omission is exact.

A segment is a range of steps and a set of nodes. Between segments, node states are kept in a table.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from dygbench.data.containers import Array, NodeRows
from dygbench.loaders.graph_window import GraphSequence, list_endpoints

# If the loss reaches more than this fraction of the nodes, the rest get no separate segment.
_MAX_REACHED_FRACTION = 0.6


@dataclass(frozen=True)
class Segment:
    """The steps and nodes of one call of a model.

    Attributes:
        rows: (row,) the computed nodes, ascending; None for all nodes.
        read_indices: (row,) each row's index in the state table before the call.
        write_indices: (row,) its index after the call.
        table_size: The length of the state table's node axis.
        shared_row: The row that represents the nodes that are not in `rows`.
        is_distinct: (step, row) whether the row can differ from `shared_row` at that step.
        state_only: Whether it has no edge and no scored node, so that it only advances states.
    """

    steps: range
    rows: Array | None = None
    read_indices: Array | None = None
    write_indices: Array | None = None
    table_size: int = 0
    shared_row: int = 0
    is_distinct: Array | None = None
    state_only: bool = False

    def find_rows(self, nodes: Array, step: Array | int) -> Array:
        """The rows of `nodes` at `step`, which counts from the segment's first step.

        Membership in `rows` depends on later edges, and equal rows can differ in rounding, which
        would leak those edges through ties. All equal nodes are therefore read from `shared_row`.
        """
        if self.rows is None:
            return nodes
        rows = self._row_by_node.take(nodes, mode="clip")
        if self.is_distinct is None:
            return rows
        return np.where(self.is_distinct.take(step * len(self.rows) + rows), rows, self.shared_row)

    @cached_property
    def _row_by_node(self) -> Array:
        assert self.rows is not None
        row_by_node = np.full(self.rows[-1] + 2, self.shared_row)
        row_by_node[self.rows] = np.arange(len(self.rows))
        return row_by_node


class SegmentPlanner(Protocol):
    def plan_segments(self, steps: range, origin: int, scored_nodes: Array | None) -> list[Segment]:
        """Divide a window into segments.

        Args:
            steps: The window.
            origin: The step at which all states were zero.
            scored_nodes: The nodes whose embeddings are read; None if any may be.
        """


class AllNodesPlanner:
    def plan_segments(self, steps: range, origin: int, scored_nodes: Array | None) -> list[Segment]:
        return [Segment(steps)]


class ExistingNodesPlanner:
    """For a node set that changes. An absent node keeps its state.

    Args:
        node_rows: The nodes that exist in each step.
        exists: (step, node) the same as a mask.
        joins_steps: Whether the steps before the first change of the node set share a segment. A
            model with batch statistics or dropout then computes them as if no node came later.
    """

    def __init__(self, node_rows: NodeRows, exists: Array, joins_steps: bool) -> None:
        self.offsets, self.nodes = node_rows.offsets, node_rows.node
        recurs = np.bincount(self.nodes) > 1
        # A node that occurs once reads this index, which is never written, and writes the next.
        self.zero_index = int(recurs.sum())
        self.table_indices = np.where(recurs, np.cumsum(recurs) - 1, self.zero_index)
        self.first_change = 0
        if joins_steps:
            self.first_change = int(np.append((exists != exists[0]).any(axis=1), True).argmax())

    def plan_segments(self, steps: range, origin: int, scored_nodes: Array | None) -> list[Segment]:
        segments = []
        starts = [step for step in steps if step == steps.start or step >= self.first_change]
        for step, stop in pairwise([*starts, steps.stop]):
            rows = self.nodes[self.offsets[step] : self.offsets[step + 1]]
            read = self.table_indices[rows]
            write = read + (read == self.zero_index)
            if len(rows):
                segments.append(Segment(range(step, stop), rows, read, write, self.zero_index + 2))
        return segments


class ReachedNodesPlanner:
    """Computes gradients only for the nodes that a window's edges and scored nodes reach.

    With `share_isolated_state`, the nodes that have had no edge yet share one state.
    """

    def __init__(self, sequence: GraphSequence, share_isolated_state: bool) -> None:
        self.sequence, self.share_isolated_state = sequence, share_isolated_state
        self._first_steps_by_origin: dict[int, Array] = {}

    def plan_segments(self, steps: range, origin: int, scored_nodes: Array | None) -> list[Segment]:
        first_steps, num_nodes = self._find_first_steps(origin), self.sequence.edges.num_nodes
        has_state = first_steps < steps.stop
        reached = has_state.copy()
        if scored_nodes is not None:
            reached[:] = False
            reached[_list_window_endpoints(self.sequence, steps)] = reached[scored_nodes] = True
            reached &= has_state
            if reached.sum() > _MAX_REACHED_FRACTION * has_state.sum() or not reached.any():
                reached = has_state.copy()
        unreached = np.flatnonzero(has_state & ~reached)
        shared_node = np.flatnonzero(~has_state)[:1]
        reached[shared_node] = True
        rows = np.flatnonzero(reached)
        # The table's last index holds the shared state.
        read = np.where(first_steps[rows] < steps.start, rows, num_nodes)
        write = np.where(has_state[rows], rows, num_nodes)
        is_distinct = first_steps[rows] <= np.array(steps)[:, None] if len(shared_node) else None
        table_size = num_nodes + 1
        segments = [Segment(steps, rows, read, write, table_size, int(write.argmax()), is_distinct)]
        if len(unreached):
            segments.append(
                Segment(steps, unreached, unreached, unreached, table_size, state_only=True)
            )
        return segments

    def _find_first_steps(self, origin: int) -> Array:
        """(node,) the first step from `origin` on at which it can differ from an isolated node."""
        if origin not in self._first_steps_by_origin:
            num_steps, is_shared = len(self.sequence.offsets) - 1, self.share_isolated_state
            first_steps = np.full(self.sequence.edges.num_nodes, num_steps + 1 if is_shared else -1)
            for step in reversed(range(origin - 1, num_steps) if is_shared else ()):
                edges = self.sequence.get_edges(step, step + 1)
                first_steps[edges.source] = first_steps[edges.target] = max(step, origin)
            self._first_steps_by_origin[origin] = first_steps
        return self._first_steps_by_origin[origin]


class LinkedNodesPlanner:
    """For a model without node states: `num_spare_nodes` nodes represent all isolated ones.

    With `earliest_first`, those are the isolated nodes that occurred first.
    """

    def __init__(self, sequence: GraphSequence, num_spare_nodes: int, earliest_first: bool) -> None:
        self.sequence, self.num_spare_nodes = sequence, num_spare_nodes
        self.spare_order = np.arange(sequence.edges.num_nodes)
        if earliest_first and sequence.first_steps is not None:
            self.spare_order = sequence.first_steps.argsort(kind="stable")
        self._segments: dict[range, Segment] = {}

    def plan_segments(self, steps: range, origin: int, scored_nodes: Array | None) -> list[Segment]:
        if steps not in self._segments:
            self._segments[steps] = self._build_segment(steps)
        return [replace(self._segments[steps])]  # a copy, so that its lookup table is not kept

    def _build_segment(self, steps: range) -> Segment:
        is_computed = np.zeros(self.sequence.edges.num_nodes, bool)
        is_computed[_list_window_endpoints(self.sequence, steps)] = True
        spare_nodes = self.spare_order[~is_computed[self.spare_order]][: self.num_spare_nodes]
        is_computed[spare_nodes] = True
        rows = np.flatnonzero(is_computed)
        if not len(spare_nodes):
            return Segment(steps)
        has_edge = np.zeros((len(steps), len(is_computed)), bool)
        for step, step_mask in zip(steps, has_edge, strict=True):
            edges = self.sequence.get_edges(step - 1, step + 1)
            step_mask[edges.source] = step_mask[edges.target] = True
        shared_row = int(rows.searchsorted(spare_nodes[0]))
        is_distinct = has_edge.take(rows, axis=1)
        return Segment(steps, rows, shared_row=shared_row, is_distinct=is_distinct)


def _list_window_endpoints(sequence: GraphSequence, steps: range) -> Array:
    """The snapshot before the first step is included, because a filter may read it."""
    return list_endpoints(sequence.get_edges(steps.start - 1, steps.stop))
