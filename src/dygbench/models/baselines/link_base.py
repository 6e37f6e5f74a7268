"""What the link baselines share. Imports no torch."""

from abc import abstractmethod
from functools import partial

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.links import LinkDataset, Score, concatenate_predictions, merge_predictions
from dygbench.data.prepared import PreparedData
from dygbench.data.sampling import sort_unique
from dygbench.errors import StudyError
from dygbench.models.baselines.base import Baseline
from dygbench.models.baselines.link_history import encode_pairs
from dygbench.types import Split


class LinkBaseline(Baseline):
    """Visits the batches in order, and scores each one before it observes it."""

    links: LinkDataset

    @abstractmethod
    def reset_state(self) -> None:
        """Start from an empty history."""

    @abstractmethod
    def observe_batch(self, batch_index: int, source: Array, target: Array) -> None:
        """Add the links of a batch, each (link,), to the state."""

    @abstractmethod
    def score_pairs(self, batch_index: int, sources: Array, candidates: Array) -> Array:
        """Logits (row, k) for sources (row, 1) and candidates (row, k)."""

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        passes = LinkDataset(data).list_passes(split)
        return merge_predictions(self._predict_pass(links, split) for links in passes)

    def make_link_scorer(self, training_data: PreparedData, data: PreparedData) -> Score:
        self.links, last_batch = LinkDataset(data), len(data.links.offsets) - 2
        self.reset_state()
        for batch_index in range(last_batch):
            self._observe_links(batch_index)
        return partial(self._score_links, last_batch)

    def _predict_pass(self, links: LinkDataset, split: Split) -> dict[str, Array]:
        self.links = links
        samples, scored_batches = links.get_samples(split), links.get_batch_range(split)
        self.reset_state()
        predictions = []
        for batch_index in range(scored_batches.stop):
            if batch_index in scored_batches:
                batch = links.select_batches(samples, batch_index)
                predictions.append(
                    links.predict(split, batch, partial(self._score_links, batch_index))
                )
            self._observe_links(batch_index)
        return concatenate_predictions(predictions)

    def _observe_links(self, batch_index: int) -> None:
        rows = self.links.list_batch_links(batch_index)
        self.observe_batch(batch_index, self.links.source[rows], self.links.target[rows])

    def _score_links(self, batch_index: int, sources: Array, candidates: Array, _: Array) -> Array:
        return self.score_pairs(batch_index, sources[:, None], candidates).astype(np.float32)


class PairBaseline(LinkBaseline):
    """Predicts the pairs whose latest link is no earlier than `get_first_valid_link`."""

    @abstractmethod
    def get_first_valid_link(self, batch_index: int) -> int:
        """The first link that still counts when a batch is scored."""

    def reset_state(self) -> None:
        # The table has a row for every pair; only `observe_batch` marks one as seen.
        self._pairs = sort_unique(encode_pairs(self.links, self.links.source, self.links.target))
        self._latest_link = np.full(len(self._pairs), -1)

    def observe_batch(self, batch_index: int, source: Array, target: Array) -> None:
        rows = self.find_pair_rows(source, target)
        np.maximum.at(self._latest_link, rows, self.links.list_batch_links(batch_index))

    def find_pair_rows(self, source: Array, target: Array) -> Array:
        """The rows in the table of pairs that are linked at some time."""
        return np.asarray(self._pairs.searchsorted(encode_pairs(self.links, source, target)))

    def is_remembered(self, batch_index: int, rows: Array) -> Array:
        """Whether the pairs in these rows of the table are predicted to be linked."""
        return np.asarray(self._latest_link[rows] >= self.get_first_valid_link(batch_index))

    def score_pairs(self, batch_index: int, sources: Array, candidates: Array) -> Array:
        keys = encode_pairs(self.links, sources, candidates)
        rows = np.minimum(self._pairs.searchsorted(keys), len(self._pairs) - 1)
        is_linked = (self._pairs[rows] == keys) & self.is_remembered(batch_index, rows)
        return np.where(is_linked, 1.0, -1.0)


class CountBaseline(LinkBaseline):
    """Scores from counts per node, which shrink by `decay` with each batch.

    Counts have no natural threshold, so the median score of the training pairs serves as one.
    """

    def __init__(self, decay: float) -> None:
        if not 0 < decay <= 1:
            raise StudyError(f"`decay` must be above 0 and at most 1, not {decay}.")
        self.decay = decay

    def reset_state(self) -> None:
        self._counts = np.zeros(self.links.num_nodes)
        self._last_update = np.zeros(self.links.num_nodes, np.int64)

    def get_counts(self, batch_index: int, nodes: Array) -> Array:
        """The counts of `nodes` before the batch `batch_index`. Decay is applied on reading."""
        return self._counts[nodes] * self.decay ** np.maximum(
            batch_index - 1 - self._last_update[nodes], 0
        )

    def increment_counts(self, batch_index: int, nodes: Array) -> None:
        self._counts[nodes] = self.get_counts(batch_index + 1, nodes)
        self._last_update[nodes] = batch_index
        np.add.at(self._counts, nodes, 1.0)

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        self._fit_threshold(data)
        return super().predict(data, split)

    def make_link_scorer(self, training_data: PreparedData, data: PreparedData) -> Score:
        self._fit_threshold(training_data)
        return super().make_link_scorer(training_data, data)

    def _fit_threshold(self, data: PreparedData) -> None:
        self.threshold = 0.0
        training = super().predict(data, "train")
        self.threshold = float(np.median([training["positive"], training["negative"]]))
