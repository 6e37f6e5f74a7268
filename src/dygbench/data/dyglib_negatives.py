"""DyGLib's evaluation sets, with their random, historical and inductive negatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from dygbench.data.containers import Array, EventData
from dygbench.data.events import compute_batch_offsets
from dygbench.data.held_out import find_new_node_events
from dygbench.data.positives import PositiveLinks
from dygbench.data.prepared import PreparedTargets
from dygbench.data.sampling import RandomStream, make_generator, sort_unique
from dygbench.errors import DataError

NEW_NODE_SUFFIX = "_new_node"
PAIR_VARIANTS = ("historical", "inductive")  # negatives that replace both endpoints
_VALIDATION_SEED, _TEST_SEED, _NEW_NODE_TEST_SEED = 0, 2, 3


@dataclass(frozen=True)
class EvaluationSet:
    """Events that are scored in batches.

    Attributes:
        events: (item,) their indices in the stream.
        cuts: (batch + 1,) the first item of each batch.
        base: The indices of the events whose nodes and pairs the negatives are drawn from.
    """

    positives: PositiveLinks
    events: Array
    cuts: Array
    base: Array
    seed: int

    def sample_random_targets(self) -> Array:
        """(item,) DyGLib's own draws, which include an unused source for each item."""
        generator, drawn = np.random.RandomState(self.seed), []
        for size in np.diff(self.cuts):
            generator.randint(0, len(self._sources), size)
            drawn.append(generator.randint(0, len(self._destinations), size))
        return np.asarray(self._destinations[np.concatenate(drawn)])

    def sample_earlier_pairs(self, after_event: int) -> Array:
        """(2, item) pairs of the base that occur by a batch's first time and not during it.

        Pairs that occur before the event `after_event` are excluded too.
        """
        positives, generator = self.positives, make_generator(RandomStream.HISTORICAL, self.seed)
        times = positives.raw.times[self.base]
        keys = positives.encode_pairs(positives.source[self.base], positives.target[self.base])
        pairs, first_index, pair_index = np.unique(keys, return_index=True, return_inverse=True)
        order = first_index.argsort()
        pairs, ranks, first_index = pairs[order], order.argsort()[pair_index], first_index[order]
        start = int(self.base[first_index].searchsorted(after_event))
        sampled = []
        for events in self._iter_batches():
            first_time, last_time = positives.raw.times[events[[0, -1]]]
            stop = max(
                int(first_index.searchsorted(times.searchsorted(first_time, "right"))), start
            )
            current = ranks[times.searchsorted(first_time) : times.searchsorted(last_time, "right")]
            pool = pairs[_sample_distinct(generator, start, stop, current, len(events))]
            sampled += [self._sample_other_pairs(generator, events, len(events) - len(pool)), pool]
        return np.array(np.divmod(np.concatenate(sampled), positives.num_nodes))

    def _iter_batches(self) -> Iterator[Array]:
        return (self.events[start:stop] for start, stop in pairwise(self.cuts))

    def _sample_other_pairs(
        self, generator: np.random.Generator, events: Array, count: int
    ) -> Array:
        """`count` encoded pairs that no event of `events` has, distinct if there are enough."""
        if not count:
            return np.empty(0, np.int64)
        positives, sources, destinations = self.positives, self._sources, self._destinations
        excluded = sources.searchsorted(positives.source[events]) * len(destinations)
        excluded += destinations.searchsorted(positives.target[events])
        drawn = _sample_distinct(generator, 0, len(sources) * len(destinations), excluded, count)
        if not len(drawn):
            raise DataError(
                f"{positives.dataset_name}: no historical negative can be drawn, because one batch "
                "links every source to every destination. Set the protocol's `hard_negatives` to "
                "false, or lower its `batch_size`."
            )
        rows, columns = np.divmod(np.resize(drawn, count), len(destinations))
        return positives.encode_pairs(sources[rows], destinations[columns])

    @cached_property
    def _sources(self) -> Array:
        return sort_unique(self.positives.source[self.base])

    @cached_property
    def _destinations(self) -> Array:
        return sort_unique(self.positives.target[self.base])


def prepare_dyglib_negatives(positives: PositiveLinks) -> PreparedTargets:
    """The negatives of the validation set, the test set and the test set of new nodes."""
    raw, every_event = positives.raw, np.arange(len(positives.source))
    assert isinstance(raw, EventData)
    validation, test = (
        EvaluationSet(positives, events, _get_cuts(positives, events), every_event, seed)
        for events, seed in [
            (positives.list_links("validation"), _VALIDATION_SEED),
            (positives.list_links("test"), _TEST_SEED),
        ]
    )
    training_events = positives.list_links("train")
    arrays, statistics = _sample_test_negatives(test), {}
    arrays["link_negative"] = np.r_[validation.sample_random_targets(), arrays["link_negative"]]
    if raw.is_withheld is not None:
        training_events = training_events[~raw.is_withheld[training_events]]
        is_new = find_new_node_events(positives.source, positives.target, training_events)
        arrays |= {"link_withheld": raw.is_withheld} | _prepare_new_node_set(test, is_new)
        statistics = {
            "withheld_events": int(raw.is_withheld.sum()),
            "new_node_validation_events": int(is_new[validation.events].sum()),
            "new_node_test_events": int(is_new[test.events].sum()),
        }
    arrays["link_training_destinations"] = sort_unique(positives.target[training_events])
    return PreparedTargets(arrays, statistics={**statistics})


def _prepare_new_node_set(test: EvaluationSet, is_new: Array) -> dict[str, Array]:
    """Its negatives have an entry for each test event, which is -1 if no endpoint is new."""
    positives, mask = test.positives, is_new[test.events]
    events = test.events[mask]
    if not len(events):
        return {}
    cuts = compute_batch_offsets(positives.raw.times[events], [0, len(events)], positives.protocol)
    arrays = {f"link_offsets{NEW_NODE_SUFFIX}": np.r_[events[cuts[:-1]], len(is_new)]}
    new_nodes = EvaluationSet(positives, events, cuts, events, _NEW_NODE_TEST_SEED)
    for name, negatives in _sample_test_negatives(new_nodes).items():
        arrays[name + NEW_NODE_SUFFIX] = np.full(len(mask), -1, np.int32)
        arrays[name + NEW_NODE_SUFFIX][mask] = negatives
    return arrays


def _sample_test_negatives(test: EvaluationSet) -> dict[str, Array]:
    arrays = {"link_negative": test.sample_random_targets()}
    if test.positives.protocol.hard_negatives:
        first_test_event = test.positives.split_ranges["test"][0]
        for variant, after_event in zip(PAIR_VARIANTS, (0, first_test_event), strict=True):
            pairs = test.sample_earlier_pairs(after_event)
            arrays[f"link_{variant}_source"], arrays[f"link_{variant}_target"] = pairs
    return {name: values.astype(np.int32) for name, values in arrays.items()}


def _get_cuts(positives: PositiveLinks, events: Array) -> Array:
    offsets = positives.offsets - events[0]
    return np.asarray(offsets[(offsets >= 0) & (offsets <= len(events))])


def _sample_distinct(
    generator: np.random.Generator, start: int, stop: int, excluded: Array, max_count: int
) -> Array:
    """At most `max_count` distinct numbers of [start, stop) outside `excluded`, in random order."""
    excluded = sort_unique(excluded[(excluded >= start) & (excluded < stop)]) - start
    size = stop - start - len(excluded)
    positions = generator.choice(size, min(size, max_count), replace=False)
    num_skipped = (excluded - np.arange(len(excluded))).searchsorted(positions, side="right")
    return np.asarray(start + positions + num_skipped, np.int64)
