"""Gradient-boosted trees on features of the history."""

from collections.abc import Iterator
from copy import copy

import numpy as np
import pandas as pd

from dygbench.data.containers import Array
from dygbench.data.event_labels import EventLabels
from dygbench.data.links import LinkDataset, Score
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import get_node_targets
from dygbench.errors import StudyError
from dygbench.models.baselines.base import SeededBaseline
from dygbench.models.baselines.event_features import EventFeatures
from dygbench.models.baselines.link_features import compute_link_features
from dygbench.models.baselines.link_history import LinkHistory, predict_links
from dygbench.models.baselines.node_features import (
    SERIES_LAGS,
    SNAPSHOT_LAGS,
    NodeItems,
    SeriesFeatures,
    SnapshotFeatures,
)
from dygbench.models.baselines.trees import BoostedTrees, Table
from dygbench.types import Split

# The limits of the sample that the trees are fitted on. Early stopping uses a quarter of each.
MAX_ROWS, MAX_VALUES, MAX_STEPS = 200_000, 10_000_000, 4000
_SPLIT_SHARES: dict[Split, float] = {"train": 1.0, "validation": 0.25}
_VALUES_PER_CHUNK = 1 << 21
_EPSILON = 1e-15  # keeps a logit finite


class GradientBoosting(SeededBaseline):
    """At most `trees` boosting rounds on a sample of the training split.

    The seed selects that sample, its negatives and the features that each split may use. The
    validation split determines when boosting stops.
    """

    label = "Gradient boosting"
    kinds = ("series", "snapshots", "events")
    extra_bytes = (3e8,)  # scikit-learn and the training sample
    tasks = ("link", "node_regression", "node_classification", "event_classification")
    grid = {"trees": [100]}
    baseline = True

    def __init__(self, trees: int) -> None:
        if not isinstance(trees, int) or trees < 1:
            raise StudyError(f"`trees` must be a positive integer, not {trees!r}.")
        self.max_trees = trees

    def fit(self, data: PreparedData, seed: int) -> None:
        edge_class = EventTrees if data.metadata.has_event_labels else LinkTrees
        model_class = NodeTrees if data.has_node_targets else edge_class
        self._model = model_class(data, self.max_trees, seed % 2**32)

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        return self._model.predict(split)

    def make_link_scorer(self, training_data: PreparedData, data: PreparedData) -> Score:
        assert isinstance(self._model, LinkTrees)
        return self._model.make_scorer(data)

    def count_input_steps(self, data: PreparedData) -> int | None:
        if not data.has_node_targets:
            return None
        return SNAPSHOT_LAGS if data.metadata.kind_spec.has_snapshots else SERIES_LAGS


class LinkTrees:
    """Classifies pairs as links or negatives."""

    def __init__(self, data: PreparedData, max_trees: int, seed: int) -> None:
        self._dataset = LinkDataset(data)
        self._history = LinkHistory(self._dataset)
        training, validation = (self._sample_table(split, seed) for split in _SPLIT_SHARES)
        self._trees = BoostedTrees(training, validation, max_trees, seed, num_classes=2)

    def predict(self, split: Split) -> dict[str, Array]:
        return predict_links(self._dataset, split, self._score_pairs)

    def make_scorer(self, data: PreparedData) -> Score:
        """The same trees on the history of `data`."""
        model = copy(self)
        model._history = LinkHistory(LinkDataset(data))
        return model._score_pairs

    def _sample_table(self, split: Split, seed: int) -> Table:
        samples = self._dataset.get_samples(split, epoch=seed)
        max_links = int(MAX_ROWS * _SPLIT_SHARES[split]) // 2
        rows = _sample_indices(len(samples), max_links, np.random.default_rng(seed))
        sources = np.concatenate([samples.negative_source[rows], samples.source[rows]])
        targets = np.concatenate([samples.negative_target[rows], samples.target[rows]])
        links = np.tile(samples.link[rows], 2)
        history = self._history
        if split == "train" and self._dataset.is_skipped is not None:
            history = LinkHistory(self._dataset, self._dataset.is_skipped)
        features = compute_link_features(history, sources, targets[:, None], links)
        return Table(features, np.repeat([0, 1], len(rows)))

    def _score_pairs(self, sources: Array, candidates: Array, links: Array) -> Array:
        features = compute_link_features(self._history, sources, candidates, links)
        inverse: Array | slice = slice(None)
        if self._dataset.data.metadata.kind_spec.has_snapshots:  # ages in snapshots often coincide
            features, inverse = _find_distinct_rows(features)
        negative, positive = np.log(self._trees.predict(features) + _EPSILON).T
        return np.asarray(positive - negative, np.float32)[inverse].reshape(candidates.shape)


class EventTrees:
    """Classifies events. If they exceed the sample's limit, the frequent classes are thinned."""

    def __init__(self, data: PreparedData, max_trees: int, seed: int) -> None:
        self._labels, self._features = EventLabels(data), EventFeatures(data)
        self._width = self._features.compute_features(np.zeros(1, int)).size
        num_classes = len(data.classes)
        training, validation = (self._sample_table(split, seed) for split in _SPLIT_SHARES)
        self._trees = BoostedTrees(
            training, validation, max_trees, seed, num_classes, data.has_class_weights
        )
        # Balanced classes have equal priors in any sample. Others get those of the whole split.
        self._prior_ratios = np.ones(num_classes)
        if not data.has_class_weights:
            sample_counts = np.bincount(training.targets, minlength=num_classes)
            self._prior_ratios = self._labels.count_training_classes() / sample_counts.clip(1)

    def predict(self, split: Split) -> dict[str, Array]:
        chunks = map(self._trees.predict, self._iter_features(self._labels.list_events(split)))
        scores = np.concatenate([*chunks]) * self._prior_ratios
        return {"prediction": (scores / scores.sum(axis=1, keepdims=True)).astype(np.float32)}

    def _iter_features(self, events: Array) -> Iterator[Array]:
        chunk_size = _VALUES_PER_CHUNK // self._width + 1
        for start in range(0, len(events), chunk_size):
            yield self._features.compute_features(events[start : start + chunk_size])

    def _sample_table(self, split: Split, seed: int) -> Table:
        """From the rarest class on, each gets at most an equal share of the remaining rows."""
        generator, events = np.random.default_rng(seed), self._labels.list_events(split)
        labels, samples = self._labels.values[events], []
        classes, counts = np.unique(labels, return_counts=True)
        num_remaining = int(_SPLIT_SHARES[split] * min(MAX_ROWS, MAX_VALUES / self._width))
        for rank, label in enumerate(classes[counts.argsort(kind="stable")]):
            members, limit = events[labels == label], max(num_remaining // (len(classes) - rank), 1)
            samples.append(members[_sample_indices(len(members), limit, generator)])
            num_remaining -= len(samples[-1])
        events = np.sort(np.concatenate(samples))
        return Table(np.concatenate([*self._iter_features(events)]), self._labels.values[events])


class NodeTrees:
    """One model for all nodes, channels and steps ahead."""

    def __init__(self, data: PreparedData, max_trees: int, seed: int) -> None:
        self._data, self._num_classes = data, len(data.node_targets.classes)
        has_snapshots = data.metadata.kind_spec.has_snapshots
        self._features = SnapshotFeatures(data) if has_snapshots else SeriesFeatures(data)
        self._width = self._features.compute_features(NodeItems(*np.zeros((4, 1), int))).size
        training, validation = (self._sample_table(split, seed) for split in _SPLIT_SHARES)
        balances_classes = data.node_targets.has_class_weights
        self._trees = BoostedTrees(
            training, validation, max_trees, seed, self._num_classes, balances_classes
        )

    def predict(self, split: Split) -> dict[str, Array]:
        data, chunks = self._data, []
        first, last = data.metadata.parts[split]
        rows_per_chunk = _VALUES_PER_CHUNK // self._width + 1
        steps_per_chunk = rows_per_chunk // (data.horizon * data.node_targets.values[0].size) + 1
        for start in range(first, last, steps_per_chunk):
            indices, _ = self._list_items(start, min(start + steps_per_chunk, last), split)
            chunks += [
                self._predict_items(NodeItems(*indices[:, row : row + rows_per_chunk]))
                for row in range(0, indices.shape[1], rows_per_chunk)
            ]
        return {"prediction": np.concatenate(chunks)}

    def _predict_items(self, items: NodeItems) -> Array:
        features = self._features
        outputs = self._trees.predict(features.compute_features(items))
        if not self._num_classes:
            outputs = features.get_offsets(items) + outputs * features.scales[items.channel]
        return outputs.astype(np.float32)

    def _list_items(self, start: int, stop: int, split: Split) -> tuple[Array, Array]:
        """The fields of `NodeItems`, (4, item), and the targets of these input steps."""
        targets = get_node_targets(self._data, start, stop, split)
        is_known = ~np.isnan(targets)
        indices = np.array(np.nonzero(is_known))
        indices[0] += start
        return indices, targets[is_known]

    def _sample_table(self, split: Split, seed: int) -> Table:
        """Steps with targets are sampled first, then an equal number of items from each."""
        generator, share = np.random.default_rng(seed), _SPLIT_SHARES[split]
        steps = self._list_labeled_steps(split)
        steps = steps[_sample_indices(len(steps), int(MAX_STEPS * share), generator)]
        max_rows = share * min(MAX_ROWS, MAX_VALUES / self._width)
        index_chunks, target_chunks = [], []
        for step in steps.tolist():
            indices, targets = self._list_items(step, step + 1, split)
            rows = _sample_indices(len(targets), max(int(max_rows / len(steps)), 1), generator)
            index_chunks.append(indices[:, rows])
            target_chunks.append(targets[rows])
        items = NodeItems(*np.concatenate(index_chunks, axis=1))
        targets, features = np.concatenate(target_chunks), self._features
        if self._num_classes:
            targets = targets.astype(np.int64)
        else:
            targets = (targets - features.get_offsets(items)) / features.scales[items.channel]
        return Table(features.compute_features(items), targets)

    def _list_labeled_steps(self, split: Split) -> Array:
        """The input steps whose first step ahead has a scored target."""
        data, lead = self._data, self._data.metadata.task_spec.lead
        start, stop = data.metadata.parts[split]
        is_known = ~np.isnan(data.node_targets.values[start + lead : stop + lead])
        if data.graph.exists is not None:
            is_known &= data.graph.exists[start:stop, None]
        return start + np.flatnonzero(is_known.any(axis=(1, 2)))


def _find_distinct_rows(features: Array) -> tuple[Array, Array]:
    """Like `np.unique` with `axis=0` and `return_inverse`, but by hashing, and NaNs are equal."""
    frame = pd.DataFrame(features, copy=False)
    groups = frame.groupby(list(frame.columns), dropna=False, sort=False)
    inverse, rows = groups.ngroup().to_numpy(), np.empty(groups.ngroups, np.intp)
    rows[inverse] = np.arange(len(features))
    return features[rows], inverse


def _sample_indices(size: int, max_count: int, generator: np.random.Generator) -> Array:
    """At most `max_count` distinct indices below `size`, ascending."""
    if size <= max_count:
        return np.arange(size)
    return np.sort(generator.choice(size, max_count, replace=False))
