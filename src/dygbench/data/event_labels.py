"""The class labels of an event stream: their order, and their prepared form."""

from dataclasses import replace

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import UNLABELED, Array, LabeledEventData
from dygbench.data.prepared import PreparedData
from dygbench.types import Split

# Sorted pairs of class names whose second is the positive class, whatever its frequency.
_BOOLEAN_CLASSES = (
    ["0", "1"],
    ["-1", "1"],
    ["false", "true"],
    ["f", "t"],
    ["no", "yes"],
    ["n", "y"],
    ["negative", "positive"],
)


class EventLabels:
    """The labels of prepared events. No loader passes them to a model.

    Attributes:
        values: (event,) int32 indices into `classes`, or `UNLABELED`.
        classes: The name of each class. Of two, the second is the positive one.
    """

    def __init__(self, data: PreparedData) -> None:
        self._data = data
        self._predicts_unlabeled: bool = data.metadata.details["predicts_unlabeled"]
        self.values = data["event_labels"]
        self.classes = data.classes

    def mask_predicted(self, events: slice) -> Array:
        """(event,) bool: whether each of `events` gets a prediction."""
        if self._data.queried is not None:
            return self._data.queried[events]
        mask = self.values[events] != UNLABELED
        if self._predicts_unlabeled:
            sizes = self._data.metadata.sizes
            mask |= np.arange(events.start, events.stop) >= sizes["train"] + sizes["validation"]
        return np.asarray(mask)

    def list_events(self, split: Split) -> Array:
        """The indices of the events of `split` that get a prediction."""
        start, stop = self._data.links.offsets[list(self._data.metadata.parts[split])]
        span = slice(start, stop)
        mask = self.mask_predicted(span) if split == "test" else self.values[span] != UNLABELED
        return np.asarray(start + np.flatnonzero(mask))

    def count_training_classes(self) -> Array:
        """(class,) the number of training events with each label."""
        return count_classes(self.values[: self._data.metadata.sizes["train"]], len(self.classes))

    def compute_class_weights(self) -> Array:
        """(class,) weights whose mean over the labeled training events is 1."""
        counts = self.count_training_classes()
        if not self._data.has_class_weights:
            return np.ones(len(counts))
        return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))


def count_classes(labels: Array, num_classes: int) -> Array:
    """(class,) the number of `labels` in each class."""
    return np.bincount(labels[labels != UNLABELED], minlength=num_classes)


def select_positive_class(
    raw: LabeledEventData, dataset: DatasetConfig, num_training_events: int
) -> LabeledEventData:
    """Of two classes, move the one with fewer training events to the second position.

    The order is kept if `positive` is set, or if the names are those of a boolean.
    """
    if len(raw.classes) != 2 or dataset.source.positive is not None:
        return raw
    first_count, second_count = count_classes(raw.labels[:num_training_events], 2)
    if raw.classes in _BOOLEAN_CLASSES or first_count >= second_count:
        return raw
    return reindex_classes(raw, raw.classes[::-1])


def reindex_classes(raw: LabeledEventData, classes: list[str]) -> LabeledEventData:
    """`raw` with its labels as indices into `classes`, which must include `raw.classes`."""
    indices = np.array([*map(classes.index, raw.classes), UNLABELED], np.int32)
    return replace(raw, labels=indices[raw.labels], classes=classes)
