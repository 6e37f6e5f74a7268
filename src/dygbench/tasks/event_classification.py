"""Event classification from the embeddings of an event's endpoints and its own features."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dygbench.data.containers import Array
from dygbench.data.event_labels import EventLabels
from dygbench.loaders.events import StreamBatch
from dygbench.models.blocks.mlp import StackedMLP, get_hidden_width
from dygbench.tasks.objective import Objective, Predictions, StreamOutput
from dygbench.types import Split


class EventTargets(NamedTuple):
    """The predicted events of a batch.

    Attributes:
        endpoints: (2 x event,) the sources, then the targets.
        times: (event,).
        features: (event, feature).
        class_weights: (class, event): the event's weight in the loss at its label, else 0.
    """

    endpoints: Tensor
    times: Tensor
    features: Tensor
    class_weights: Tensor


class EventClassification(Objective[StreamBatch, StreamOutput, EventTargets]):
    """Cross-entropy, weighted by inverse class frequency if the protocol sets `class_weights`.

    The weights are not normalized per batch. A rare class is absent from most batches, so that
    would shift the total weight back to the frequent one.
    """

    @cached_property
    def labels(self) -> EventLabels:
        return EventLabels(self.data)

    @cached_property
    def weights_by_label(self) -> Array:
        """(class, class + 1): column y is class y's weight at row y. `UNLABELED` selects zeros."""
        return np.pad(np.diag(self.labels.compute_class_weights()), ((0, 0), (0, 1)))

    def count_outputs(self) -> int:
        return len(self.labels.classes)

    def count_predictions(self, split: Split) -> int:
        return super().count_predictions(split) * self.count_outputs()

    def build_head(self, dim: int, rectifies: bool) -> nn.Module:
        input_width = 2 * dim + self.data.events.features.shape[1]
        return StackedMLP(input_width, get_hidden_width(dim), self.count_outputs())

    def make_targets(self, batch: StreamBatch) -> EventTargets | None:
        samples, events, converter = batch.samples, self.data.events, self.converter
        if not len(samples):
            return None
        weights = self.weights_by_label[:, self.labels.values[samples.link]] / len(samples)
        return EventTargets(
            converter.to_index(np.concatenate([samples.source, samples.target])),
            torch.as_tensor(events.times[samples.link], device=converter.device),
            converter.to_tensor(events.features[samples.link]),
            converter.to_tensor(weights),
        )

    def compute_loss(self, output: StreamOutput, targets: EventTargets) -> Tensor:
        log_probabilities = _compute_logits(output, targets).log_softmax(dim=1)
        return -(log_probabilities * targets.class_weights).sum(dim=(1, 2))

    def predict(self, output: StreamOutput, targets: EventTargets) -> Predictions:
        return {"prediction": _compute_logits(output, targets).softmax(dim=1).mT}


def _compute_logits(output: StreamOutput, targets: EventTargets) -> Tensor:
    """(trial, class, event)"""
    embeddings = output.embed_nodes(targets.endpoints, targets.times.repeat(2))
    features = targets.features.expand(len(embeddings), -1, -1)
    inputs = torch.cat([*embeddings.chunk(2, dim=1), features], dim=2)
    return torch.as_tensor(output.head(inputs.mT[None])[0])
