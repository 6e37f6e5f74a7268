"""Static batches of an event stream. Each is padded with copies of its last sample."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.errors import ModelError
from dygbench.loaders.static_history import DeviceEventTables, StaticPast, StaticQueries
from dygbench.loaders.static_sampling import measure_capacities
from dygbench.tasks.events import StreamTask
from dygbench.tasks.links import LinkTargets
from dygbench.tasks.static.base import BatchSource, StaticBatch
from dygbench.types import Split

# Batches share a capacity up to this multiple of `batch_size`, and beyond it within a factor of 2.
_FIRST_BUCKET_FACTOR = 1.25
_HEADER_SIZE = 3  # the previous batch's first event, this batch's, and the number of samples

type _Capacities = dict[int, tuple[int, ...]]


@dataclass
class StaticStreamBatch:
    """What `StreamTask` and its objective read of a `StreamBatch`."""

    past: StaticPast
    queries: StaticQueries | None = None
    targets: object = None


class EventSource(BatchSource):
    """A batch's only input is a row of integers: a header, then its samples' events and nodes."""

    def __init__(self, task: StreamTask) -> None:
        self._task, self._links = task, task.loader.links
        self._evaluation_tables = DeviceEventTables.from_host(task.loader.evaluation_tables)
        self._tables = self._evaluation_tables.hide_skipped_events(task.loader.tables)
        self._sizes = self._links.count_batch_links()
        last_index = self._links.get_batch_range("train")[-1]
        self._probe_indices = np.unique([0, min(1, last_index), last_index])
        self._batches: dict[Hashable, list[StaticBatch]] = {}

    def list_batches(self, split: Split, epoch: int = 0) -> list[StaticBatch]:
        self._task.objective.start_split(split, epoch)
        indices = np.array(self._links.get_batch_range(split))
        if split == "train":
            return self._build_batches(indices, split, epoch)
        return self._get_cached(split, partial(self._build_batches, indices, split, epoch))

    def list_warmup_batches(self, split: Split) -> list[StaticBatch]:
        if not self._task.interface.has_memory:
            return []
        indices = np.arange(self._links.get_batch_range(split).start)
        return self._get_cached(("warm-up", split), partial(self._build_pasts, indices))

    def list_probe_batches(self) -> list[StaticBatch]:
        """Twice the usual capacity, so that a model which depends on padding is noticed."""
        self._task.objective.start_split("train", 0)
        return self._build_batches(self._probe_indices, "train", 0, padding_factor=2)

    def list_reference_batches(self) -> list[Any]:
        batches = enumerate(self._task.iter_batches("train"))
        return [batch for index, batch in batches if index in self._probe_indices]

    def covers_split(self, split: Split) -> bool:
        return not self._links.is_ranked(split)

    def flag_errors(self, batch: StaticStreamBatch | StaticPast) -> Tensor:
        batch = StaticStreamBatch(batch) if isinstance(batch, StaticPast) else batch
        has_read_future = batch.past.has_read_future()
        if batch.queries is None:
            return torch.nn.functional.pad(has_read_future[None], (0, 1))
        return torch.stack([has_read_future, batch.queries.has_overflowed()])

    def raise_errors(self, flags: list[bool]) -> None:
        has_read_future, has_overflowed = flags
        if has_read_future:
            raise ModelError("The model requested an event that is in the future.")
        if has_overflowed:
            raise RuntimeError("A batch has more nodes than the capacity that was measured for it.")

    @property
    def _reads_latest(self) -> bool:
        return self._tables.reads_latest or self._evaluation_tables.reads_latest

    def _get_cached(self, name: Hashable, build: Callable[[], list[StaticBatch]]) -> Any:
        key = name, self._reads_latest, *self._tables.sampled_hops.items()
        if key not in self._batches:
            self._batches[key] = build()
        return self._batches[key]

    def _build_pasts(self, indices: Array) -> list[StaticBatch]:
        rows = self._task.converter.to_index(self._get_bounds(indices))
        return [
            StaticBatch(key, [row], partial(self._build_past, *sizes), 0)
            for row, (key, sizes) in zip(rows, self._describe_latest(indices), strict=True)
        ]

    def _build_batches(
        self, indices: Array, split: Split, epoch: int, padding_factor: int = 1
    ) -> list[StaticBatch]:
        samples = self._links.get_samples(split, epoch, self._task.training.num_negatives)
        offsets = self._links.offsets
        tables = self._tables if split == "train" else self._evaluation_tables
        starts, stops = (samples.link.searchsorted(offsets[indices + shift]) for shift in (0, 1))
        counts = stops - starts
        row_counts = self._assign_capacities(self._sizes[indices]) * padding_factor * (counts > 0)
        latest, batches = self._describe_latest(indices), {}
        columns = np.vstack(
            [samples.link, samples.source, samples.target, samples.negative_target.T]
        )
        for num_rows in np.unique(row_counts).tolist():
            [bucket] = np.nonzero(row_counts == num_rows)
            padded = np.minimum(starts[bucket, None] + np.arange(num_rows), stops[bucket, None] - 1)
            body = columns[:, padded].swapaxes(0, 1).reshape(len(bucket), -1)
            rows = self._task.converter.to_index(
                np.column_stack([self._get_bounds(indices[bucket]), counts[bucket], body])
            )
            endpoints = rows[:, _HEADER_SIZE + num_rows :]
            capacities = measure_capacities(tables, endpoints, rows[:, 1]) if num_rows else {}
            for position, row in zip(bucket.tolist(), rows, strict=True):
                latest_key, sizes = latest[position]
                batches[position] = StaticBatch(
                    (latest_key, tables is self._tables, body.shape[1], *capacities.items()),
                    [row],
                    partial(self._build_batch, tables, sizes, num_rows, capacities),
                    body.shape[1] + sum(map(sum, capacities.values())),
                    selection=slice(int(counts[position])),
                )
        return [batches[position] for position in range(len(indices))]

    def _get_bounds(self, indices: Array) -> Array:
        offsets = self._links.offsets
        return np.column_stack([offsets[np.maximum(indices - 1, 0)], offsets[indices]])

    def _describe_latest(self, indices: Array) -> list[tuple[Hashable, tuple[int, int]]]:
        """For each batch: a key, and the size and the capacity of the batch before it."""
        sizes = np.where(indices > 0, self._sizes[indices - 1], 0)
        capacities = self._assign_capacities(sizes) * (sizes > 0)
        pairs = zip(sizes.tolist(), capacities.tolist(), strict=True)
        return [(pair if self._reads_latest else pair[1], pair) for pair in pairs]

    def _assign_capacities(self, sizes: Array) -> Array:
        """The largest of `sizes` in each one's bucket."""
        ratios = sizes / (_FIRST_BUCKET_FACTOR * self._task.protocol.batch_size)
        buckets = np.ceil(np.log2(np.maximum(ratios, 1))).astype(int)
        capacities = np.zeros(buckets.max(initial=0) + 1, np.int64)
        np.maximum.at(capacities, buckets, sizes)
        return capacities[buckets]

    def _build_past(self, size: int, capacity: int, inputs: Sequence[Tensor]) -> StaticPast:
        return StaticPast(self._tables, inputs[0][:2], size, capacity)

    def _build_batch(
        self,
        tables: DeviceEventTables,
        latest_sizes: tuple[int, int],
        num_rows: int,
        capacities: _Capacities,
        inputs: Sequence[Tensor],
    ) -> StaticStreamBatch:
        past, [row] = self._build_past(*latest_sizes, inputs), inputs
        if not num_rows:
            return StaticStreamBatch(past)
        num_samples, columns = row[_HEADER_SIZE - 1], row[_HEADER_SIZE:].view(-1, num_rows)
        times, candidates = self._tables.times[columns[0]], columns[2:].T.contiguous()
        horizon = None
        if self._task.loader.has_query_history:
            horizon = torch.searchsorted(tables.times[:-1], times[-1:])[0]
        if horizon is not None or tables is not self._tables:
            past = StaticPast(tables, row[:2], *latest_sizes, horizon, past)
        queries = StaticQueries(past, columns[1], candidates, times, capacities)
        is_sample = torch.arange(num_rows, device=row.device) < num_samples
        weights = is_sample.to(self._task.dtype) / num_samples
        targets = self._build_targets(past, queries, columns[0], weights)
        return StaticStreamBatch(past, queries, targets)

    def _build_targets(
        self, past: StaticPast, queries: StaticQueries, events: Tensor, weights: Tensor
    ) -> object:
        """The objective's targets. `weights` (row,) sum to 1, and are 0 in padding."""
        num_rows, num_negatives = len(events), queries.candidates.shape[1] - 1
        weights = weights.repeat(1 + num_negatives)
        signs = torch.ones_like(weights)
        signs[num_rows:].neg_()
        weights[num_rows:].div_(num_negatives)
        # A second batch, so that the targets form no reference cycle.
        return LinkTargets(StaticStreamBatch(past, queries), signs, weights, num_negatives)
