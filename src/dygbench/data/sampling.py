"""Exact draws from ranges with exclusions, without rejection sampling."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dygbench.data.containers import Array

_ROWS_PER_CHUNK = 1 << 18  # rows sampled at a time, which bounds the temporary memory


class RandomStream(IntEnum):
    """The random streams of negatives and shuffling. None depends on a model or its seed."""

    ORIENTATION = 0
    EVALUATION = 1
    TRAINING = 2
    HISTORICAL = 3
    FALLBACK = 4
    RANKING = 5
    SHUFFLING = 6


def make_generator(stream: RandomStream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([int(stream), index])


@dataclass(frozen=True)
class ExclusionSampler:
    """For each row, the numbers in its range that its group does not exclude."""

    count: Array  # (row,) how many numbers are left
    start: Array  # (row,) where its group begins in `excluded`
    # Per excluded number, ascending: its group's start * span + how many allowed numbers precede it
    excluded: Array
    span: int
    # (row,) how many allowed numbers lie below its range; None if that is 0 for every row
    skipped: Array | None = None

    @classmethod
    def from_exclusions(
        cls,
        groups: Array,
        limits: Array,
        excluded_groups: Array,
        excluded: Array,
        span: int,
        lower_bounds: Array | None = None,
    ) -> ExclusionSampler:
        """A row's range runs from its lower bound (default 0) up to its limit, exclusive.

        Args:
            groups: (row,) dense group ids from 0.
            limits: (row,).
            excluded_groups: (exclusion,) the group that each exclusion applies to.
            excluded: (exclusion,) numbers below `span`, which may repeat.
            lower_bounds: (row,).
        """
        keys = sort_unique(excluded_groups.astype(np.int64) * span + excluded)
        first = groups.astype(np.int64) * span
        start = np.searchsorted(keys, first)
        count = limits - (np.searchsorted(keys, first + limits) - start)
        has_exclusions, skipped = count < limits, None
        if lower_bounds is not None and lower_bounds.any():
            skipped = lower_bounds - (np.searchsorted(keys, first + lower_bounds) - start)
            count -= skipped
        group_start = find_run_starts(keys // span)
        keys %= span
        keys += group_start * (span + 1) - np.arange(len(keys))
        # A group without exclusions points past the end, where nothing is counted.
        return cls(count, np.where(has_exclusions, start, len(keys)), keys, span, skipped)

    def get_nth_allowed(self, rows: Array, position: Array) -> Array:
        """The allowed number at each position; `rows` and `position` broadcast."""
        start = self.start[rows].astype(np.int64)
        if not start.size:
            return position
        if self.skipped is not None:
            position = position + self.skipped[rows]
        keys = start * self.span + position
        low, high = int(start.min()), int(np.searchsorted(self.excluded, keys.max(), side="right"))
        return position + (
            np.searchsorted(self.excluded[low:high], keys, side="right") + low - start
        )

    def sample(self, rows: Array, generator: np.random.Generator) -> Array:
        """One number for each row. Later rows do not change the draws of earlier ones."""
        sampled = np.empty(len(rows), np.int64)
        for first in range(0, len(rows), _ROWS_PER_CHUNK):
            chunk = rows[first : first + _ROWS_PER_CHUNK]
            position = (generator.random(len(chunk)) * self.count[chunk]).astype(np.int64)
            sampled[first : first + _ROWS_PER_CHUNK] = self.get_nth_allowed(chunk, position)
        return sampled

    def sample_distinct(
        self, rows: Array, max_count: int, generator: np.random.Generator
    ) -> tuple[Array, Array]:
        """Up to `max_count` distinct numbers per row, and a mask that is false for padding."""
        count = self.count[rows].astype(np.int32)
        num_sampled = np.minimum(count, max_count)
        step = np.arange(max_count, dtype=np.int32)[:, None]
        # Floyd's algorithm: draw from 0..top, and take top itself where that would repeat.
        top = count - num_sampled + step
        position = (generator.random((len(rows), max_count)).T * (top + 1)).astype(
            np.int32, order="C"
        )
        for i in range(1, int(num_sampled.max(initial=0))):
            np.copyto(position[i], top[i], where=(position[:i] == position[i]).any(axis=0))
        valid_mask = step < num_sampled
        return self.get_nth_allowed(
            rows[:, None], np.where(valid_mask, position, 0).T
        ), valid_mask.T


def sort_unique(values: Array) -> Array:
    """Like `np.unique`, whose hash table is several times slower on millions of keys."""
    values = np.sort(values)
    return values[is_run_start(values)]


def is_run_start(values: Array) -> Array:
    """Whether each value differs from its predecessor."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def find_run_starts(values: Array) -> Array:
    """For each value, the index at which its run of equal values begins."""
    return np.maximum.accumulate(np.where(is_run_start(values), np.arange(len(values)), 0))
