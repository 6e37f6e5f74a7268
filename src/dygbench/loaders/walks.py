"""Random walks forward in time over a `LinkHistory`, seeded from torch's global generator."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from dygbench.data.containers import Array
from dygbench.loaders.link_history import LinkHistory

type TimeBias = Literal["uniform", "linear", "exponential"]

WAIT = -1  # a position of a walk that holds no node
_ABSENT = -2  # no position at all
_NEGLIGIBLE_LOG_WEIGHT = 60  # exp(-60) is below the precision of a sum of up to 1e9 weights


class Walks(NamedTuple):
    """The positions of all walks, one walk after the other. Both arrays are (position,) int64."""

    nodes: Array  # or `WAIT`
    walk_index: Array

    @classmethod
    def from_table(cls, table: Array) -> Walks:
        """From (walk, position). Walks with fewer than two nodes are dropped."""
        mask = (table != _ABSENT) & ((table >= 0).sum(axis=1, keepdims=True) > 1)
        return cls(table[mask], np.nonzero(mask)[0])


class OrderedChoice:
    """Draws an index from the end part of a group of items, with a preference for its first items.

    Args:
        groups: (item,) ascending.
        distances: (item,) between 0 and 1, ascending within each group.
        bias: The weight of an item: equal, linear in its rank from the group's end, or
            exp(-`forgetting` x distance).
    """

    def __init__(self, groups: Array, distances: Array, bias: TimeBias, forgetting: float) -> None:
        self._bias = bias
        if bias == "exponential":
            # Each group outweighs all later ones, so one scan gives the suffix sums of each group.
            log_weights = -forgetting * distances - groups * (forgetting + _NEGLIGIBLE_LOG_WEIGHT)
            self._keys = -np.logaddexp.accumulate(log_weights[::-1])[::-1]

    def sample_indices(self, start: Array, stop: Array, generator: np.random.Generator) -> Array:
        """An index from each non-empty range. Each `stop` must be the end of its group."""
        count, uniform = stop - start, generator.random(len(start))
        if self._bias == "exponential":
            index = self._keys.searchsorted(self._keys[start] - np.log1p(-uniform), "right") - 1
        elif self._bias == "linear":
            rank = (np.sqrt(1 + 4 * uniform * count * (count + 1)) - 1) / 2
            index = stop - 1 - rank.astype(np.int64)
        else:
            index = start + (uniform * count).astype(np.int64)
        return np.asarray(index.clip(start, stop - 1))


def sample_temporal_walks(
    history: LinkHistory,
    num_walks: int,
    length: int,
    start_bias: TimeBias = "uniform",
    step_bias: TimeBias = "uniform",
    forgetting: float = 1,
) -> Walks:
    """Walks of 2 to `length` nodes along links of strictly increasing time, in either direction.

    Args:
        start_bias: How strongly the first link is drawn from the latest ones.
        step_bias: How strongly each further link is drawn from the node's next ones.
        forgetting: The rate of an exponential bias, per duration of `history`.
    """
    generator, num_links = _make_generator(), len(history.times)
    times = (history.times - history.times[0]) / (np.ptp(history.times) or 1)
    # Slot 2 i + e is the link i as seen from its endpoint e. Incidences are slots sorted by node.
    endpoints = np.column_stack([history.source, history.target]).ravel()
    slots = endpoints.argsort(kind="stable")
    keys = endpoints[slots] * num_links + slots // 2
    first_later_link = history.times.searchsorted(history.times, "right")
    node_stops = np.bincount(endpoints).cumsum()

    starts = OrderedChoice(np.zeros(num_links), 1 - times[::-1], start_bias, forgetting)
    zeros = np.zeros(num_walks, np.int64)
    link = num_links - 1 - starts.sample_indices(zeros, zeros + num_links, generator)
    slot = 2 * link + generator.integers(2, size=num_walks)

    steps = OrderedChoice(endpoints[slots], times[slots // 2], step_bias, forgetting)
    walkers = np.arange(num_walks)
    positions = [(walkers, endpoints[slot]), (walkers, endpoints[slot ^ 1])]
    while len(positions) < length and len(walkers):
        node = positions[-1][1]
        start = keys.searchsorted(node * num_links + first_later_link[slot // 2])
        can_move = start < node_stops[node]
        slot = slots[steps.sample_indices(start[can_move], node_stops[node[can_move]], generator)]
        walkers = walkers[can_move]
        positions.append((walkers, endpoints[slot ^ 1]))
    walk_index, nodes = map(np.concatenate, zip(*positions, strict=True))
    order = walk_index.argsort(kind="stable")
    return Walks(nodes[order], walk_index[order])


def sample_snapshot_walks(
    history: LinkHistory, walks_per_node: int, num_static_steps: int, num_recent: int
) -> Walks:
    """Walks from every node, first in the union of the older snapshots and then in time order.

    A walker takes up to `num_static_steps` uniform steps in the union. In each of the last
    `num_recent` snapshots it then follows a uniform outgoing edge, or waits if it has none.
    """
    generator, first_recent = _make_generator(), max(history.num_batches - num_recent, 0)
    phases = [(history.build_adjacency(0, first_recent), _ABSENT)] * num_static_steps
    for step in range(first_recent, history.num_batches):
        phases.append((history.build_adjacency(step, step + 1), WAIT))
    nodes = np.concatenate(
        [generator.permutation(history.num_nodes) for _ in range(walks_per_node)]
    )
    table = np.empty((1 + len(phases), len(nodes)), np.int64)
    table[0] = nodes
    for row, (adjacency, filler) in zip(table[1:], phases, strict=True):
        has_moved = _move_walkers(nodes, adjacency, generator)
        row[:] = np.where(has_moved, nodes, filler)
    return Walks.from_table(table.T)


def _move_walkers(nodes: Array, adjacency: csr_array, generator: np.random.Generator) -> Array:
    """Replace each of `nodes` that has a successor by a uniform one. Return which were replaced."""
    start = adjacency.indptr[nodes]
    degree = adjacency.indptr[nodes + 1] - start
    can_move = degree > 0
    nodes[can_move] = adjacency.indices[start[can_move] + generator.integers(degree[can_move])]
    return np.asarray(can_move)


def _make_generator() -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(1 << 62, ())))
