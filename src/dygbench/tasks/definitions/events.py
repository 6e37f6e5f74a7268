"""Event classification."""

from typing import Any

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, EventData, LabeledEventData, SplitRanges
from dygbench.data.event_labels import EventLabels, count_classes, select_positive_class
from dygbench.data.negative_samplers import LabeledEventSampler
from dygbench.data.prepared import PreparedData, PreparedTargets
from dygbench.errors import DataError
from dygbench.evaluation.measures import Arrays
from dygbench.tasks.definitions.base import take_names
from dygbench.tasks.definitions.classes import ClassificationDefinition, build_class_columns
from dygbench.types import Split


class EventClassificationDefinition(ClassificationDefinition):
    """An item is a labeled event."""

    def prepare_event_targets(
        self, raw: EventData, dataset: DatasetConfig, splits: SplitRanges, batch_offsets: Array
    ) -> PreparedTargets:
        if not isinstance(raw, LabeledEventData):
            raise DataError(f"{dataset.name}: its events have no labels for {dataset.task}.")
        spans = {split: slice(*batch_offsets[list(batches)]) for split, batches in splits.items()}
        raw = select_positive_class(raw, dataset, spans["train"].stop)
        if not raw.predicts_unlabeled:
            for split, span in spans.items():
                _require_two_classes(raw, span, split, dataset)
        first_events = np.sort(np.unique(raw.target, return_index=True)[1])
        arrays = {
            "link_source": raw.source,
            "link_target": raw.target,
            "link_offsets": batch_offsets,
            "link_times": raw.times,
            "link_destinations": raw.target[first_events],
            "event_labels": raw.labels,
        }
        details = {
            "links": {
                "directed": raw.directed or raw.bipartite,
                "negatives": LabeledEventSampler.name,
            },
            "classes": raw.classes,
            "class_weights": dataset.protocol.class_weights,
            "predicts_unlabeled": raw.predicts_unlabeled,
        }
        return PreparedTargets(arrays, details, _compute_label_statistics(raw, spans["test"]))

    def list_items(self, data: PreparedData, split: Split) -> dict[str, Array]:
        labels, links = EventLabels(data), data.links
        events = labels.list_events(split)
        return {
            "period": links.offsets.searchsorted(events, side="right") - 1,
            "time": data.times[events],
            "event": events,
            "target": labels.values[events],
        }

    def build_prediction_columns(
        self, data: PreparedData, items: Arrays, predictions: Arrays, node_ids: list[str]
    ) -> dict[str, Any]:
        return {
            "source": take_names(node_ids, data.links.source[items["event"]]),
            "target": take_names(node_ids, data.links.target[items["event"]]),
            **build_class_columns(data.classes, items, predictions),
        }


def _require_two_classes(
    raw: LabeledEventData, events: slice, split: Split, dataset: DatasetConfig
) -> None:
    present = np.flatnonzero(count_classes(raw.labels[events], len(raw.classes)))
    if len(present) < 2:
        problem = (
            f"every label in the {split} split is {raw.classes[present[0]]!r}"
            if len(present)
            else f"no event in the {split} split has a label"
        )
        raise DataError(f"{dataset.name}: {problem}; it needs two classes. Change `split`.")


def _compute_label_statistics(
    raw: LabeledEventData, test_events: slice
) -> dict[str, int | float | str]:
    counts = count_classes(raw.labels, len(raw.classes))
    if len(counts) != 2:
        return {"labeled_events": int(counts.sum()), "classes": len(counts)}
    return {
        "labeled_events": int(counts.sum()),
        "positive_class": raw.classes[1],
        "positives": int(counts[1]),
        "test_positives": int(count_classes(raw.labels[test_events], 2)[1]),
    }
