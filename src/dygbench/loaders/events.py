"""The event loader: batches of a stream in time order, each with its past and its negatives."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from dygbench.data.containers import Array
from dygbench.data.links import LinkDataset, LinkSamples
from dygbench.data.prepared import PreparedData
from dygbench.loaders.conversion import TensorConverter
from dygbench.loaders.event_history import EventTables, Past, Queries, StreamInfo
from dygbench.types import Split


@dataclass
class StreamBatch:
    """The events that are scored together.

    Attributes:
        past: The events before the batch.
        samples: The batch's events, each with its negative.
        targets: What the objective makes of the batch; None if nothing in it is scored.
    """

    loader: EventLoader
    past: Past
    samples: LinkSamples
    targets: object = None

    @cached_property
    def queries(self) -> Queries:
        """The positives and negatives, for one call of a model.

        If each negative has its positive's source, the candidates are (sample, 1 + negative), with
        the true target first. Otherwise they are (pair, 1): all positives, then all negatives.
        """
        samples = self.samples
        if (samples.source == samples.negative_source.T).all():
            candidates = np.column_stack([samples.target, samples.negative_target])
            return self.build_queries(samples.source, candidates, samples.link)
        sources, targets = samples.list_pairs()
        events = np.tile(samples.link, 1 + samples.num_negatives)
        return self.build_queries(sources, targets[:, None], events)

    def count_points(self) -> int:
        """The number of distinct nodes or, with a history per query, of (node, time) pairs."""
        samples, times = self.samples, self.loader.tables.times
        nodes = np.concatenate(samples.list_pairs())
        if self.past.has_query_history:
            time_index = times.searchsorted(times[np.resize(samples.link, len(nodes))])
            nodes = time_index * self.loader.stream.nodes + nodes
        return len(np.unique(nodes))

    def iter_chunks(self, max_size: int) -> Iterator[StreamBatch]:
        """Consecutive parts of nearly equal size, with this batch's past and without targets."""
        count = len(self.samples)
        num_chunks = math.ceil(count / max_size)
        for index in range(num_chunks):
            rows = slice(index * count // num_chunks, (index + 1) * count // num_chunks)
            yield StreamBatch(self.loader, self.past, self.samples[rows])

    def build_queries(self, sources: Array, candidates: Array, events: Array) -> Queries:
        """Pair `sources` (row,) with `candidates` (row, k) at the times of `events` (row,)."""
        converter = self.loader.converter
        times = torch.as_tensor(self.loader.tables.times[events], device=converter.device)
        return Queries(
            self.past, converter.to_index(sources), converter.to_index(candidates), times
        )


class EventLoader:
    """Iterates over the batches of a prepared stream.

    Args:
        has_query_history: Whether a model's `forward` may read its batch's earlier events.

    Attributes:
        tables: What training and `update` read: the stream without its skipped events.
        evaluation_tables: What `forward` reads outside training: the whole stream.
        links: The events' endpoints and batch boundaries, and their negative sampler.
        stream: What a model's constructor receives as `stream`.
    """

    def __init__(
        self, data: PreparedData, converter: TensorConverter, has_query_history: bool = False
    ) -> None:
        self.converter, self.has_query_history = converter, has_query_history
        self.links = LinkDataset(data)
        events = data.events
        self.evaluation_tables = EventTables(
            source=self.links.source,
            target=self.links.target,
            times=events.times,
            features=events.features,
            incidences=events.incidences,
            incidence_offsets=events.incidence_offsets,
            node_features=converter.to_tensor(events.node_features),
            time_unit=events.time_unit,
            log_gaps=events.log_gaps,
            gap_mean=events.gap_mean,
            gap_deviation=events.gap_deviation,
            is_skipped=self.links.is_skipped,
        )
        self.tables = self.evaluation_tables.hide_skipped_events()
        self.stream = StreamInfo(
            nodes=data.metadata.nodes,
            node_features=events.node_features.shape[1],
            edge_features=events.features.shape[1],
            training_events=events.num_training_events,
            training_duration=events.training_duration,
            log_gaps=events.log_gaps,
            _arrival_ranks=_rank_by_first_event(self.evaluation_tables),
        )

    def with_links(self, links: LinkDataset) -> EventLoader:
        """A copy that iterates over `links`, one of `LinkDataset.list_passes`."""
        loader = copy(self)
        loader.links = links
        loader.evaluation_tables = replace(
            self.evaluation_tables, is_skipped=links.is_skipped, cache={}
        )
        loader.tables = loader.evaluation_tables.hide_skipped_events()
        return loader

    def iter_batches(
        self, split: Split, epoch: int = 0, num_negatives: int = 1
    ) -> Iterator[StreamBatch]:
        """The batches of `split`. `epoch` selects the training negatives."""
        samples = self.links.get_samples(split, epoch, num_negatives)
        for index in self.links.get_batch_range(split):
            past = self.get_query_past(index, split)
            yield StreamBatch(self, past, self.links.select_batches(samples, index))

    def iter_history(self, split: Split) -> Iterator[Past]:
        """The past of each batch before `split`."""
        return map(self.get_past, range(self.links.get_batch_range(split).start))

    def get_past(self, batch_index: int) -> Past:
        """The past that `update` receives before this batch is scored."""
        return Past(self.tables, *self._get_bounds(batch_index))

    def get_query_past(self, batch_index: int, split: Split) -> Past:
        """The past that `forward` receives when this batch of `split` is scored."""
        past, horizon = self.get_past(batch_index), None
        tables = self.tables if split == "train" else self.evaluation_tables
        if self.has_query_history:
            last_event = self.links.list_batch_links(batch_index)[-1]
            horizon = int(tables.times.searchsorted(tables.times[last_event]))
        elif tables is self.tables:
            return past
        return Past(tables, *self._get_bounds(batch_index), horizon, past)

    def _get_bounds(self, batch_index: int) -> tuple[int, int]:
        offsets = self.links.offsets
        return int(offsets[max(batch_index - 1, 0)]), int(offsets[batch_index])


def _rank_by_first_event(tables: EventTables) -> Array:
    """Each node's rank by its first event. Nodes without an event come last."""
    offsets, event_count = tables.incidence_offsets, len(tables.times)
    first_events = tables.incidences.take(offsets[:-1], mode="clip") % event_count
    first_events[offsets[:-1] == offsets[1:]] = event_count
    return first_events.argsort(kind="stable").argsort()
