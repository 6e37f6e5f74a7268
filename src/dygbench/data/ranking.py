"""The candidates among which a link's target is ranked."""

from abc import ABC, abstractmethod

import numpy as np

from dygbench.config.reader_options import SECOND
from dygbench.data.containers import Array, EventData, counts_to_ptr
from dygbench.data.negative_samplers import CandidateSampler, TGBSampler
from dygbench.data.positives import PositiveLinks
from dygbench.data.prepared import PreparedData, PreparedTargets
from dygbench.errors import DataError

RANKED_CANDIDATES = 100  # of `SampledCandidates`


class RankingCandidates(ABC):
    """`max_count` is the most candidates that a link has."""

    max_count: int

    def has_candidate(self, links: slice) -> Array:
        """(link,) bool. A link without a candidate is not scored."""
        return np.ones(links.stop - links.start, bool)

    @abstractmethod
    def list_targets(self, links: Array) -> tuple[Array, Array]:
        """(link, candidate) nodes, and the mask of those that count, for ascending `links`."""


class SampledCandidates(RankingCandidates):
    """A sample of the destinations with the target's history status."""

    max_count = RANKED_CANDIDATES

    def __init__(self, data: PreparedData) -> None:
        self._sampler = CandidateSampler(data)

    def has_candidate(self, links: slice) -> Array:
        return self._sampler.has_negative(links)

    def list_targets(self, links: Array) -> tuple[Array, Array]:
        return self._sampler.sample_distinct_targets(links, self.max_count)


class AllDestinations(RankingCandidates):
    """Every node from the least to the greatest destination, except the source's at that time."""

    def __init__(self, data: PreparedData) -> None:
        self._links, self._times = data.links, data.times
        self._destinations = data["link_training_destinations"]
        self.max_count = len(self._destinations)

    def list_targets(self, links: Array) -> tuple[Array, Array]:
        source, times = self._links.source, self._times
        start, stop = (
            times.searchsorted(times[links[0]]),
            times.searchsorted(times[links[-1]], "right"),
        )
        events = start + np.flatnonzero(np.isin(source[start:stop], source[links]))
        rows, matches = np.nonzero(
            (source[links, None] == source[events]) & (times[links, None] == times[events])
        )
        valid_mask = np.ones((len(links), self.max_count), bool)
        valid_mask[rows, self._links.target[events[matches]] - self._destinations[0]] = False
        return np.broadcast_to(self._destinations, valid_mask.shape), valid_mask


class ListedCandidates(RankingCandidates):
    """The publisher's list for each validation and test event."""

    def __init__(self, data: PreparedData) -> None:
        self._offsets, self._targets = data["link_listed_offsets"], data["link_listed_targets"]
        self._first_link = len(data.links.source) + 1 - len(self._offsets)
        self.max_count = int(np.diff(self._offsets).max())

    def list_targets(self, links: Array) -> tuple[Array, Array]:
        starts, stops = (self._offsets[links - self._first_link + shift, None] for shift in (0, 1))
        index = starts + np.arange((stops - starts).max())
        return self._targets.take(index, mode="clip"), index < stops


def load_ranking_candidates(data: PreparedData) -> RankingCandidates:
    if data.links.sampler_name != TGBSampler.name:
        return SampledCandidates(data)
    return ListedCandidates(data) if "link_listed_offsets" in data else AllDestinations(data)


def prepare_listed_candidates(positives: PositiveLinks) -> PreparedTargets:
    """The arrays of `ListedCandidates`; none if the data has no lists."""
    raw, links = positives.raw, positives.list_links("validation", "test")
    assert isinstance(raw, EventData)
    if raw.negative_lists is None:
        count = int(positives.target.max() - positives.target.min())
        return PreparedTargets({}, statistics={"ranking": "all", "ranked_candidates": count})
    times = (raw.times[links] // (SECOND if raw.dated else 1)).astype(np.int64)
    keys = zip(raw.source[links].tolist(), raw.target[links].tolist(), times.tolist(), strict=True)
    try:
        lists = [raw.negative_lists[key] for key in keys]
    except KeyError as error:
        raise DataError(
            f"{positives.dataset_name}: the files of negatives have no list for the event "
            f"(source, destination, time) = {error.args[0]}. They cover only the publisher's "
            "validation and test events, so `split` must have its default."
        ) from None
    counts = np.fromiter(map(len, lists), np.int64, len(lists))
    if not counts.any():
        raise DataError(f"{positives.dataset_name}: every list of negatives is empty.")
    return PreparedTargets(
        {
            "link_listed_offsets": counts_to_ptr(counts),
            "link_listed_targets": np.concatenate(lists),
        },
        statistics={"ranking": "listed", "ranked_candidates": int(counts.max())},
    )
