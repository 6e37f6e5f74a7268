"""Node regression and node classification on series and snapshots."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dygbench.data.containers import Array
from dygbench.data.scaling import StandardScaler
from dygbench.data.scored_items import gather_node_targets, get_node_targets
from dygbench.loaders.segments import Segment
from dygbench.models.blocks.mlp import StackedMLP, get_hidden_width
from dygbench.tasks.objective import Objective, Predictions, SegmentOutput
from dygbench.types import Split

_REGRESSION_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "mae": Tensor.abs,
    "mse": Tensor.square,
    "huber": lambda x: nn.functional.huber_loss(x, torch.zeros_like(x), reduction="none"),
}


class NodeTargetBatch(NamedTuple):
    """The targets of a segment.

    Attributes:
        values: (step, 1, output, row); 0 where unknown.
        weights: Each value's weight in the loss; 0 where unknown.
        valid_indices: The flat indices of the known values; None if all are known.
    """

    values: Tensor
    weights: Tensor
    valid_indices: Tensor | None

    def select_valid(self, predictions: Tensor) -> Tensor:
        """Drop the items of `predictions`, (trial, item, ...), that have no target."""
        if self.valid_indices is None:
            return predictions
        return predictions.index_select(1, self.valid_indices)


class NodeObjective(Objective[Segment, SegmentOutput, NodeTargetBatch]):
    """Predicts from each node's embedding. The head returns (step, trial, output, row)."""

    @abstractmethod
    def count_outputs(self) -> int:
        """The number of values that the head computes per node."""

    @abstractmethod
    def encode_targets(self, values: Array, valid_mask: Array) -> tuple[Array, Array]:
        """The loss's targets and their unnormalized weights, (step, horizon, channel, row)."""

    def build_head(self, dim: int, rectifies: bool) -> nn.Module:
        hidden_widths = [get_hidden_width(dim)] if self.protocol.readout == "mlp" else []
        return StackedMLP(dim, *hidden_widths, self.count_outputs(), rectifies_input=rectifies)

    def has_fixed_targets(self) -> bool:
        return not self.training.shuffle

    def count_predictions(self, split: Split) -> int:
        targets = self.data.node_targets
        return super().count_predictions(split) * targets.values[0].size * targets.horizon

    def compute_loss_terms(
        self, output: SegmentOutput, targets: NodeTargetBatch
    ) -> dict[str, Tensor]:
        predictions = output.head(output.embeddings)
        return {
            "task_loss": self.compute_loss(SegmentOutput(nn.Identity(), predictions), targets),
            "predictions": predictions,
            "targets": targets.values,
            "weights": targets.weights / len(predictions),
        }

    def make_targets(self, batch: Segment) -> NodeTargetBatch | None:
        values = get_node_targets(self.data, batch.steps.start, batch.steps.stop, self.split)
        return self._build_targets(
            values if batch.rows is None else values.take(batch.rows, axis=3)
        )

    def gather_targets(self, steps: Array) -> NodeTargetBatch | None:
        return self._build_targets(gather_node_targets(self.data, steps, self.split))

    def _build_targets(self, values: Array) -> NodeTargetBatch | None:
        valid_mask = ~np.isnan(values)
        if not valid_mask.any():
            return None
        values, weights = self.encode_targets(values, valid_mask)
        to_tensor, shape = self.converter.to_tensor, (len(values), 1, -1, values.shape[3])
        return NodeTargetBatch(
            to_tensor(values).view(shape),
            to_tensor(_normalize_per_step(weights)).view(shape),
            None if valid_mask.all() else to_tensor(np.flatnonzero(valid_mask)),
        )


class NodeRegression(NodeObjective):
    """The loss compares standardized targets. Predictions are in the targets' units."""

    @cached_property
    def scaler(self) -> StandardScaler:
        return StandardScaler.from_prepared("target", self.data)

    def count_outputs(self) -> int:
        return self.data.horizon * self.data.node_targets.values.shape[1]

    def encode_targets(self, values: Array, valid_mask: Array) -> tuple[Array, Array]:
        return np.where(valid_mask, self.scaler.transform(values), 0), valid_mask

    def compute_loss(self, output: SegmentOutput, targets: NodeTargetBatch) -> Tensor:
        residuals = output.head(output.embeddings) - targets.values
        errors = _REGRESSION_LOSSES[self.training.loss or "mae"](residuals)
        return (errors * targets.weights).sum(dim=(2, 3)).sum(dim=0)

    def predict(self, output: SegmentOutput, targets: NodeTargetBatch) -> Predictions:
        scaled = output.head(output.embeddings).unflatten(2, (self.data.horizon, -1))
        mean, deviation = map(self.converter.to_tensor, (self.scaler.mean, self.scaler.deviation))
        values = torch.addcmul(mean, scaled, deviation).transpose(0, 1).flatten(1)
        return {"prediction": targets.select_valid(values)}


class NodeClassification(NodeObjective):
    """Cross-entropy, weighted by inverse class frequency if the protocol sets `class_weights`."""

    @cached_property
    def class_weights(self) -> Array:
        if not self.protocol.class_weights:
            return np.ones(self.count_outputs())
        labels = self.data.node_targets.values[slice(*self.data.metadata.parts["train"])]
        counts = np.bincount(labels[~np.isnan(labels)].astype(int), minlength=self.count_outputs())
        return 1 / np.maximum(counts, 1)

    def count_outputs(self) -> int:
        return len(self.data.node_targets.classes)

    def encode_targets(self, values: Array, valid_mask: Array) -> tuple[Array, Array]:
        labels = np.where(valid_mask, values, 0).astype(np.int64)
        return labels, valid_mask * self.class_weights[labels]

    def compute_loss(self, output: SegmentOutput, targets: NodeTargetBatch) -> Tensor:
        log_probabilities = output.head(output.embeddings).log_softmax(dim=2)
        labels = targets.values.expand(-1, log_probabilities.shape[1], -1, -1)
        return -(log_probabilities.gather(2, labels) * targets.weights).sum(dim=(0, 2, 3))

    def predict(self, output: SegmentOutput, targets: NodeTargetBatch) -> Predictions:
        probabilities = output.head(output.embeddings).softmax(dim=2)
        return {"prediction": targets.select_valid(probabilities.permute(1, 0, 3, 2).flatten(1, 2))}


def _normalize_per_step(weights: Array) -> Array:
    """Rescale `weights`, (step, ...), so that each step's sum to 1, unless they are all 0."""
    totals = weights.sum(axis=tuple(range(1, weights.ndim)), keepdims=True, dtype=np.float64)
    return np.asarray(weights / np.where(totals > 0, totals, 1))
