"""The links of a prepared data set, and the pairs on which a model is scored.

A batch is a run of events or a snapshot. Its links are scored from earlier batches only.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.dyglib_negatives import NEW_NODE_SUFFIX, PAIR_VARIANTS
from dygbench.data.held_out import find_new_node_events
from dygbench.data.negative_samplers import NEGATIVE_SAMPLERS, NegativeSampler, read_fixed_negatives
from dygbench.data.positives import get_batch_lag
from dygbench.data.prepared import PreparedData
from dygbench.data.ranking import RankingCandidates, load_ranking_candidates
from dygbench.types import Split

# The limits of one call of a scoring function. 200 links with 1,000 candidates fit into one, so a
# model embeds their nodes once.
RANKED_ROWS, MAX_RANKED_PAIRS = 1024, 1 << 18

# (sources (row,), candidates (row, k), each row's link (row,)) -> logits (..., row, k)
type Score = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class LinkSamples:
    """Positives, each with its negative. Every field is (sample,).

    With several training negatives per link, the negatives' fields are (sample, negative).
    """

    link: Array  # each positive's index among all links, ascending
    source: Array
    target: Array
    negative_source: Array
    negative_target: Array

    def __len__(self) -> int:
        return len(self.link)

    def __getitem__(self, rows: slice) -> LinkSamples:
        return LinkSamples(*(column[rows] for column in vars(self).values()))

    @property
    def num_negatives(self) -> int:
        return math.prod(self.negative_target.shape[1:])

    def list_pairs(self) -> tuple[Array, Array]:
        """The sources and targets, ((1 + negative) x sample,): the positives, then each draw."""
        return (
            np.concatenate([self.source, self.negative_source.T.ravel()]),
            np.concatenate([self.target, self.negative_target.T.ravel()]),
        )


class LinkDataset:
    """The links of `data` by split and by batch, paired with negatives.

    Attributes:
        source: (link,).
        target: (link,).
        offsets: (batch + 1,) the index of each batch's first link.
        lag: The scored batch minus the input step; 0 for events.
        is_skipped: (link,) the mask of the links that are neither scored nor given to a model's
            state, although they lie within a batch's span; None if there are none.
        suffix: Ends the names of its predictions.
    """

    suffix = ""

    def __init__(self, data: PreparedData) -> None:
        links = data.links
        self.data = data
        self.source, self.target, self.offsets = links.source, links.target, links.offsets
        self.num_nodes = data.metadata.nodes
        self.directed = links.directed
        self.is_skipped = links.is_withheld
        self.lag = get_batch_lag(data.metadata)

    @cached_property
    def sampler(self) -> NegativeSampler:
        """The sampler that the protocol selected. Data for inference has none."""
        return NEGATIVE_SAMPLERS[self.data.links.sampler_name](self.data)

    def get_batch_range(self, split: Split) -> range:
        """The batches whose links are scored in `split`."""
        start, stop = self.data.metadata.parts[split]
        return range(start + self.lag, stop + self.lag)

    def get_link_span(self, start: int, stop: int | None = None) -> slice:
        """The links of the batch `start`, or of the batches from `start` up to `stop`."""
        stop = start + 1 if stop is None else stop
        return slice(int(self.offsets[start]), int(self.offsets[stop]))

    def list_batch_links(self, batch_index: int) -> Array:
        """The indices of the batch's links, without the skipped ones."""
        span = self.get_link_span(batch_index)
        links = np.arange(span.start, span.stop)
        return links if self.is_skipped is None else links[~self.is_skipped[span]]

    def count_batch_links(self) -> Array:
        """(batch,) the number of links that are not skipped."""
        if self.is_skipped is None:
            return np.diff(self.offsets)
        return np.diff(np.flatnonzero(~self.is_skipped).searchsorted(self.offsets))

    def get_split_span(self, split: Split) -> slice:
        batches = self.get_batch_range(split)
        return self.get_link_span(batches.start, batches.stop)

    def find_batch_index(self, links: Array) -> Array:
        return np.searchsorted(self.offsets, links, side="right") - 1

    def get_samples(self, split: Split, epoch: int = 0, num_negatives: int = 1) -> LinkSamples:
        """The samples of a whole split, without the links that have no negative.

        `num_negatives` applies to the training split. They are drawn with replacement.
        """
        span = self.get_split_span(split)
        is_scored = self.sampler.has_negative(span)
        if self.is_ranked(split):
            is_scored = is_scored & self._candidates.has_candidate(span)
        if self.is_skipped is not None:
            is_scored = is_scored & ~self.is_skipped[span]
        links = np.flatnonzero(is_scored) + span.start
        rows = span if len(links) == len(is_scored) else links  # a slice avoids copies
        source, target = self.source[rows], self.target[rows]
        if split != "train" or num_negatives == 1:
            negatives = self.sampler.sample_pairs(links, source, split, epoch)
            return LinkSamples(links, source, target, *negatives)
        repeated = links.repeat(num_negatives), source.repeat(num_negatives)
        negatives = self.sampler.sample_pairs(*repeated, split, epoch)
        return LinkSamples(
            links, source, target, *(each.reshape(-1, num_negatives) for each in negatives)
        )

    def get_historical_targets(self, links: Array) -> Array:
        """The historical negative of each of `links`, which lie in the test split."""
        return read_fixed_negatives(self.data, "link_historical", links)

    def select_batches(
        self, samples: LinkSamples, start: int, stop: int | None = None
    ) -> LinkSamples:
        """The samples of the batch `start`, or of the batches from `start` up to `stop`."""
        span = self.get_link_span(start, stop)
        return samples[slice(*samples.link.searchsorted([span.start, span.stop]))]

    def is_ranked(self, split: Split) -> bool:
        """Whether the links of `split` are also ranked among many candidates."""
        return split in self.data.links.ranked_splits

    def has_historical_targets(self, split: Split) -> bool:
        """Whether each link of `split` has a historical negative with the same source."""
        return split == "test" and "link_historical" in self.data

    def list_pair_variants(self, split: Split) -> tuple[str, ...]:
        """The kinds of further negatives in `split` that replace both endpoints."""
        return PAIR_VARIANTS if split == "test" and "link_historical_source" in self.data else ()

    def get_variant_pairs(self, variant: str, links: Array) -> tuple[Array, Array]:
        """The sources and targets of the negatives of that `variant`, each (link,)."""
        source, target = (
            read_fixed_negatives(self.data, f"link_{variant}_{endpoint}{self.suffix}", links)
            for endpoint in ("source", "target")
        )
        return source, target

    def list_passes(self, split: Split) -> list[LinkDataset]:
        """The views of the links that are scored for `split`, each in a pass of its own."""
        has_new_nodes = split == "test" and f"link_offsets{NEW_NODE_SUFFIX}" in self.data
        return [self, NewNodeLinkDataset(self.data)] if has_new_nodes else [self]

    def predict(
        self, split: Split, samples: LinkSamples, score: Score, *trial_shape: int
    ) -> dict[str, Array]:
        """Score the samples of one batch.

        Args:
            trial_shape: The leading shape of the logits that `score` returns.

        Returns:
            "positive" and "negative", the further negatives of `split` by variant, and in a ranked
            split "rank". Each is (*trial_shape, sample), and its name ends with `suffix`.
        """
        is_ranked, variants = self.is_ranked(split), self.list_pair_variants(split)
        if not len(samples):
            names = ["positive", "negative", *variants]
            names += ["historical"] * self.has_historical_targets(split) + ["rank"] * is_ranked
            predictions = {name: np.empty((*trial_shape, 0), np.float32) for name in names}
        elif is_ranked:
            size = min(RANKED_ROWS, MAX_RANKED_PAIRS // (self._candidates.max_count + 3) or 1)
            predictions = concatenate_predictions(
                self._rank_samples(split, samples[row : row + size], score)
                for row in range(0, len(samples), size)
            )
        else:
            predictions = self._score_samples(samples, score, [])[0]
            predictions |= self._score_variants(variants, samples.link, score)
        return {name + self.suffix: values for name, values in predictions.items()}

    @cached_property
    def _candidates(self) -> RankingCandidates:
        return load_ranking_candidates(self.data)

    def _score_samples(
        self, samples: LinkSamples, score: Score, extra_targets: list[Array]
    ) -> tuple[dict[str, Array], Array]:
        """The predictions, and the logits of `extra_targets`.

        All targets of a source share one call, so that equal ones get equal scores.
        """
        targets = np.column_stack([samples.target, samples.negative_target, *extra_targets])
        logits = score(samples.source, targets, samples.link)
        negative = logits[..., 1]
        if self.sampler.replaces_source:
            negative = score(samples.negative_source, targets[:, 1:2], samples.link)[..., 0]
        return {"positive": logits[..., 0].copy(), "negative": negative.copy()}, logits[..., 2:]

    def _score_variants(
        self, variants: tuple[str, ...], links: Array, score: Score
    ) -> dict[str, Array]:
        """Each negative is scored at the time of its link."""
        if not variants:
            return {}
        sources, targets = np.hstack([self.get_variant_pairs(name, links) for name in variants])
        logits = score(sources, targets[:, None], np.tile(links, len(variants)))[..., 0]
        return dict(zip(variants, np.split(logits, len(variants), axis=-1), strict=True))

    def _rank_samples(self, split: Split, samples: LinkSamples, score: Score) -> dict[str, Array]:
        candidates, valid_mask = self._candidates.list_targets(samples.link)
        has_historical = self.has_historical_targets(split)
        historical = [self.get_historical_targets(samples.link)] if has_historical else []
        predictions, logits = self._score_samples(samples, score, [*historical, candidates])
        if has_historical:
            predictions["historical"] = logits[..., 0].copy()
        positive = predictions["positive"][..., None]
        candidate_logits = logits[..., len(historical) :]
        num_higher = ((candidate_logits > positive) & valid_mask).sum(-1)
        num_tied = ((candidate_logits == positive) & valid_mask).sum(-1)
        has_nan = np.isnan(positive[..., 0]) | np.isnan(candidate_logits).any(-1)
        rank = np.where(has_nan, np.nan, 1 + num_higher + num_tied / 2).astype(np.float32)
        return predictions | {"rank": rank}


class NewNodeLinkDataset(LinkDataset):
    """The same stream, whose test batches hold only the events with a node that training lacks."""

    suffix = NEW_NODE_SUFFIX

    def __init__(self, data: PreparedData) -> None:
        super().__init__(data)
        assert self.is_skipped is not None
        num_earlier_batches = data.metadata.parts["test"][0]
        test_offsets = data[f"link_offsets{self.suffix}"]
        self.offsets = np.r_[self.offsets[:num_earlier_batches], test_offsets]
        is_known = data[f"link_negative{self.suffix}"] < 0
        self.is_skipped = np.r_[self.is_skipped[: -len(is_known)], is_known]

    def get_batch_range(self, split: Split) -> range:
        batches = super().get_batch_range(split)
        return range(batches.start, len(self.offsets) - 1) if split == "test" else batches

    def get_samples(self, split: Split, epoch: int = 0, num_negatives: int = 1) -> LinkSamples:
        samples = super().get_samples(split, epoch, num_negatives)
        if split != "test":
            return samples
        negatives = read_fixed_negatives(self.data, f"link_negative{self.suffix}", samples.link)
        return replace(samples, negative_target=negatives)

    def list_passes(self, split: Split) -> list[LinkDataset]:
        return [self]


def concatenate_predictions(predictions: Iterable[dict[str, Array]]) -> dict[str, Array]:
    """Join the predictions of several batches along their last axis."""
    batches = list(predictions)
    return {name: np.concatenate([batch[name] for batch in batches], -1) for name in batches[0]}


def merge_predictions(passes: Iterable[dict[str, Array]]) -> dict[str, Array]:
    """Join the predictions of `LinkDataset.list_passes`, whose names differ."""
    return {name: values for predictions in passes for name, values in predictions.items()}


def list_link_items(data: PreparedData, split: Split) -> dict[str, Array]:
    """The scored links of `split` with their negatives, as columns (item,)."""
    links = LinkDataset(data)
    samples = links.get_samples(split)
    batch_index = links.find_batch_index(samples.link)
    is_stream = data.metadata.kind_spec.is_stream
    items = {
        "period": batch_index - links.lag,
        "time": data.times[samples.link if is_stream else batch_index],
        "source": samples.source,
        "target": samples.target,
        "negative_source": samples.negative_source,
        "negative_target": samples.negative_target,
    }
    if links.has_historical_targets(split):
        items["historical_target"] = links.get_historical_targets(samples.link)
    for variant in links.list_pair_variants(split):
        pairs = links.get_variant_pairs(variant, samples.link)
        items[f"{variant}_source"], items[f"{variant}_target"] = pairs
    if is_stream:
        training_links = np.arange(links.get_split_span("train").stop)
        if links.is_skipped is not None:
            training_links = training_links[~links.is_skipped[training_links]]
        is_new = find_new_node_events(links.source, links.target, training_links)
        items["unseen"] = is_new[samples.link]
    if data.links.averages_batches:
        for each in links.list_passes(split):
            items[f"batch{each.suffix}"] = each.find_batch_index(samples.link)
    return items
