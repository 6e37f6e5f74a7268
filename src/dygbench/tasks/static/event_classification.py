"""Static batches of event classification."""

import torch
from torch import Tensor

from dygbench.loaders.static_history import StaticPast, StaticQueries
from dygbench.tasks.event_classification import EventClassification, EventTargets
from dygbench.tasks.events import StreamTask
from dygbench.tasks.static.events import EventSource


class LabeledEventSource(EventSource):
    """A batch's samples are its predicted events, whose only candidate is their own target."""

    def __init__(self, task: StreamTask) -> None:
        super().__init__(task)
        objective = task.objective
        assert isinstance(objective, EventClassification)
        self._labels = task.converter.to_index(objective.labels.values)
        self._weights_by_label = task.converter.to_tensor(objective.weights_by_label)

    def _build_targets(
        self, past: StaticPast, queries: StaticQueries, events: Tensor, weights: Tensor
    ) -> EventTargets:
        return EventTargets(
            torch.cat([queries.sources, queries.candidates[:, 0]]),
            queries.times,
            self._tables.features[events],
            self._weights_by_label[:, self._labels[events]] * weights,
        )
