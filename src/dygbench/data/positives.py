"""The positives of link prediction during preparation, with the indices that samplers need."""

from functools import cached_property

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.config.specs import SpecAccessMixin
from dygbench.data.containers import Array, EventData, SnapshotData, SplitRanges, counts_to_ptr
from dygbench.data.sampling import (
    ExclusionSampler,
    RandomStream,
    is_run_start,
    make_generator,
    sort_unique,
)
from dygbench.errors import DataError
from dygbench.types import Split

_ALL_LINKS = slice(None)


def get_batch_lag(dataset: SpecAccessMixin) -> int:
    """The scored batch minus the index in a split's range, which counts snapshots by input step."""
    return 0 if dataset.kind_spec.is_stream else dataset.task_spec.lead


class PositiveLinks:
    """Every link of `raw`, an undirected one once.

    Args:
        offsets: (batch + 1,) the index of the first edge of each snapshot or batch.
        splits: Each split's range of input steps or batches.
        keeps_orientation: If false, a random endpoint of an undirected link is its source.

    Attributes:
        batch_index: (link,).
        timestamp_group: (link,) equal for the links of one snapshot, or for events of one time.
        split_ranges: Each split's range of links.
        destinations: The nodes that occur as targets, ordered by first occurrence, so that those
            seen up to any link are a prefix.
        destination_rank: (node,) the inverse of that order.
    """

    def __init__(
        self,
        raw: SnapshotData | EventData,
        offsets: Array,
        splits: SplitRanges,
        dataset: DatasetConfig,
        keeps_orientation: bool,
    ) -> None:
        self.dataset_name = dataset.name
        self.raw, self.protocol = raw, dataset.protocol
        self.node_ids = raw.node_ids
        self.num_nodes = len(raw.node_ids)
        self.directed = raw.directed or (isinstance(raw, EventData) and raw.bipartite)
        self.num_directions = 1 if self.directed else 2
        source, target = raw.source, raw.target
        batch_index = np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
        if isinstance(raw, SnapshotData) and not raw.directed:
            mask = source < target
            source, target, batch_index = source[mask], target[mask], batch_index[mask]
        if not self.directed and not keeps_orientation:
            # Node ids that follow age or degree would otherwise leak which endpoint is the target.
            flip = make_generator(RandomStream.ORIENTATION).random(len(source)) < 0.5
            source, target = np.where(flip, target, source), np.where(flip, source, target)
        self.source, self.target, self.batch_index = source, target, batch_index
        self.offsets = counts_to_ptr(np.bincount(batch_index, minlength=len(offsets) - 1))
        self.timestamp_group = (
            np.cumsum(is_run_start(raw.times)) - 1 if isinstance(raw, EventData) else batch_index
        )

        lag = get_batch_lag(dataset)
        self.split_ranges: SplitRanges = {
            split: (int(self.offsets[start + lag]), int(self.offsets[stop + lag]))
            for split, (start, stop) in splits.items()
        }
        for split, (start, stop) in self.split_ranges.items():
            if start == stop:
                raise DataError(f"{dataset.name}: the {split} split has no links. Change `split`.")

        _, partners = self.list_directed_pairs()
        first_index = np.full(self.num_nodes, len(partners))
        np.minimum.at(first_index, partners, np.arange(len(partners)))
        order = np.argsort(first_index, kind="stable").astype(np.int32)
        self.destination_rank = np.argsort(order).astype(np.int32)
        self.destinations = order[: np.count_nonzero(first_index < len(partners))]
        self._first_link = first_index[self.destinations] // self.num_directions

    def list_links(self, first: Split, last: Split | None = None) -> Array:
        """The link indices of the split `first`, or of the splits from `first` through `last`."""
        return np.arange(self.split_ranges[first][0], self.split_ranges[last or first][1])

    def list_directed_pairs(self, links: Array | slice = _ALL_LINKS) -> tuple[Array, Array]:
        """Each link as (node, partner), followed by its reverse if links are undirected."""
        source, target = self.source[links], self.target[links]
        if self.directed:
            return source, target
        return np.stack([source, target], 1).ravel(), np.stack([target, source], 1).ravel()

    def encode_pairs(self, nodes: Array, partners: Array) -> Array:
        return nodes.astype(np.int64) * self.num_nodes + partners

    def group_pairs(self, links: Array | slice, nodes: Array) -> Array:
        """A dense id for each (timestamp group, node) of `list_directed_pairs(links)`."""
        keys = self.encode_pairs(np.repeat(self.timestamp_group[links], self.num_directions), nodes)
        return np.searchsorted(sort_unique(keys), keys).astype(np.int32)

    def index_splits(self) -> tuple[Array, Array]:
        """The link index at which each split ends, and each link's split as an index into those."""
        stops = np.array(sorted(stop for _, stop in self.split_ranges.values()))
        return stops, np.repeat(np.arange(len(stops), dtype=np.int32), np.diff(stops, prepend=0))

    def count_destinations_before(self, links: Array) -> Array:
        """How many nodes are a destination before each of the link indices `links`."""
        return np.searchsorted(self._first_link, links)

    def count_known_destinations(self, links: Array | slice = _ALL_LINKS) -> Array:
        """For each link, how many nodes were a destination before its batch."""
        return self.count_destinations_before(self.offsets[:-1])[self.batch_index[links]]

    @cached_property
    def candidates(self) -> ExclusionSampler:
        """Per link, the ranks of the destinations with the same history status as its target.

        If the target was a destination before the link's batch, they are the nodes that were too.
        Otherwise they first become a destination in that batch or later in the same split. The
        source and its partners at that time are excluded.
        """
        nodes, partners = self.list_directed_pairs()
        groups = self.group_pairs(_ALL_LINKS, nodes)
        source_groups = groups[:: self.num_directions]
        stops, split_index = self.index_splits()
        num_known = self.count_known_destinations()
        is_new = self.destination_rank[self.target] >= num_known
        limits = np.where(is_new, self.count_destinations_before(stops)[split_index], num_known)
        is_source_in_range = self.destination_rank[self.source] < limits
        return ExclusionSampler.from_exclusions(
            source_groups,
            limits,
            np.concatenate([groups, source_groups[is_source_in_range]]),
            self.destination_rank[np.concatenate([partners, self.source[is_source_in_range]])],
            self.num_nodes,
            lower_bounds=np.where(is_new, num_known, 0),
        )

    def sample_targets(self, ranks: ExclusionSampler, links: Array, stream: RandomStream) -> Array:
        """A negative target for each of `links`, or -1 where `ranks` allows no destination."""
        sampled = ranks.sample(links, make_generator(stream))
        return np.where(ranks.count[links] > 0, self.destinations.take(sampled, mode="clip"), -1)
