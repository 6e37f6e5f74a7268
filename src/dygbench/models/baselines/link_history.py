"""Counts and ages of the links before a batch, by binary search. No state is replayed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dygbench.data.containers import Array, ptr_to_group_index
from dygbench.data.links import LinkDataset, Score, concatenate_predictions, merge_predictions
from dygbench.types import Split

NO_LINK = -1


class EntryRange(NamedTuple):
    """The entries of a `LinkIndex` from `start` up to `stop`, oldest first."""

    start: Array
    stop: Array

    @property
    def size(self) -> Array:
        return np.asarray(self.stop - self.start)


class LinkIndex:
    """Links grouped by an integer key, such as a node or an encoded pair.

    Args:
        keys: (link, key) the keys under which each link is listed.
        is_excluded: (link,) the mask of the links that are not listed.

    Attributes:
        links: (entry,) sorted by key, then by link.
    """

    def __init__(self, keys: Array, is_excluded: Array | None = None) -> None:
        order = np.argsort(keys, axis=None, kind="stable")
        if is_excluded is not None:
            order = order[~is_excluded[order // keys.shape[1]]]
        sorted_keys = keys.ravel()[order]
        self._starts = np.flatnonzero(np.diff(sorted_keys, prepend=-1))
        self._keys, self._stride = sorted_keys[self._starts], len(keys) + 1
        self.links = (order // keys.shape[1]).astype(np.int32)
        # A group's start replaces its key, whose product with `_stride` could overflow.
        sizes = np.diff(self._starts, append=len(order))
        self._codes = np.repeat(self._starts * self._stride, sizes) + self.links

    def find_entries(self, keys: Array, link_stops: Array) -> EntryRange:
        """The entries of each of `keys` whose link index is below `link_stops`, broadcast."""
        groups = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        start, is_present = self._starts[groups], self._keys[groups] == keys
        stop = start.copy()
        stop[is_present] = self._codes.searchsorted((start * self._stride + link_stops)[is_present])
        return EntryRange(start, stop)

    def get_latest_link(self, entries: EntryRange, rank: int = 1) -> Array:
        """The `rank`-th latest link of each range; `NO_LINK` if it has fewer."""
        links = self.links.take(entries.stop - rank, mode="clip")
        return np.where(entries.size >= rank, links, NO_LINK)


class LinkHistory:
    """Indexes all links. A query sees only those before its `link_stops`, (row, 1).

    Args:
        is_excluded: (link,) the mask of the links that no query sees.

    Attributes:
        pairs: The links of each pair, under `encode_pairs`.
        roles: The links of each node: as a source and as a target, or undirected as either.
    """

    def __init__(self, dataset: LinkDataset, is_excluded: Array | None = None) -> None:
        self.dataset = dataset
        source, target, data = dataset.source, dataset.target, dataset.data
        self.pairs = LinkIndex(encode_pairs(dataset, source, target)[:, None], is_excluded)
        endpoints = np.column_stack([source, target])
        roles = np.hsplit(endpoints, 2) if dataset.directed else [endpoints]
        self.roles = [LinkIndex(nodes, is_excluded) for nodes in roles]
        # A count of events, unlike a duration, keeps its distribution when the event rate drifts.
        if data.metadata.kind_spec.is_stream:
            self._logical_times = data.times.searchsorted(data.times)
        else:
            self._logical_times = ptr_to_group_index(dataset.offsets)

    def get_link_stops(self, links: Array) -> Array:
        """(row, 1) the first link of the batch of each of `links`, (row,)."""
        return np.asarray(self.dataset.offsets[self.dataset.find_batch_index(links), None])

    def iter_pair_entries(
        self, sources: Array, candidates: Array, link_stops: Array
    ) -> Iterator[EntryRange]:
        """The entries of `pairs` for each pair, then for its reverse if links are directed."""
        for endpoints in [(sources, candidates), (candidates, sources)][: len(self.roles)]:
            yield self.pairs.find_entries(encode_pairs(self.dataset, *endpoints), link_stops)

    def compute_ages(self, links: Array, link_stops: Array) -> Array:
        """The number of events or snapshots since each of `links`; NaN for `NO_LINK`.

        Events with equal times have equal ages.
        """
        ages = self._logical_times[link_stops] - self._logical_times[links]
        return np.where(links == NO_LINK, np.nan, ages)


def encode_pairs(dataset: LinkDataset, source: Array, target: Array) -> Array:
    """An int64 key per pair. If links are undirected, a pair and its reverse share it."""
    if not dataset.directed:
        source, target = np.minimum(source, target), np.maximum(source, target)
    return source.astype(np.int64) * dataset.num_nodes + target


def predict_links(dataset: LinkDataset, split: Split, score: Score) -> dict[str, Array]:
    """The predictions of `split` from a function without a state."""
    return merge_predictions(
        _predict_pass(each, split, score) for each in dataset.list_passes(split)
    )


def _predict_pass(dataset: LinkDataset, split: Split, score: Score) -> dict[str, Array]:
    samples = dataset.get_samples(split)
    return concatenate_predictions(
        dataset.predict(split, dataset.select_batches(samples, batch_index), score)
        for batch_index in dataset.get_batch_range(split)
    )
