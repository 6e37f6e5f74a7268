"""Validation scores of a whole stack. The common metrics are reduced on the device."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation.scoring import compute_selection_score
from dygbench.tasks.definitions.links import LinkPredictionDefinition
from dygbench.tasks.definitions.nodes import NodeRegressionDefinition
from dygbench.training.trial_state import tensors_to_arrays

_MAX_CHUNK_ELEMENTS = 1 << 25


class StackScorer:
    """`compute_selection_score` for each trial of predictions (trial, item, ...)."""

    def __init__(self, data: PreparedData, metric: str, device: torch.device) -> None:
        self._data, self._metric, self._device = data, metric, device
        definition = type(data.metadata.task_spec.load_definition())
        formulas: dict[tuple[type, str], Callable[..., Tensor]] = {
            (NodeRegressionDefinition, "mae"): lambda prediction: self._average_errors(
                prediction, 1
            ),
            (NodeRegressionDefinition, "mse"): lambda prediction: self._average_errors(
                prediction, 2
            ),
            (LinkPredictionDefinition, "auroc"): _compute_auroc,
            (LinkPredictionDefinition, "ap"): _compute_average_precision,
        }
        needs_host = data.has_links and (data.links.averages_batches or data.links.stops_jointly)
        self._formula = None if needs_host else formulas.get((definition, metric))

    def compute_scores(self, predictions: dict[str, Tensor]) -> list[float]:
        num_trials, num_items = next(iter(predictions.values())).shape[:2]
        if self._formula is None:
            arrays = tensors_to_arrays(predictions)
            rows = ({name: arrays[name][row] for name in arrays} for row in range(num_trials))
            return [compute_selection_score(self._data, self._metric, row) for row in rows]
        scores, chunk_size = [], max(1, _MAX_CHUNK_ELEMENTS // num_items)
        for start in range(0, num_trials, chunk_size):
            chunk = {name: values[start:][:chunk_size] for name, values in predictions.items()}
            is_finite = torch.cat(list(chunk.values()), dim=1).isfinite().all(dim=1)
            scores.append(self._formula(**chunk).where(is_finite, math.nan))
        return torch.cat(scores).tolist()

    def _average_errors(self, prediction: Tensor, power: int) -> Tensor:
        return (prediction - self._targets).abs_().pow_(power).mean(dim=1)

    @cached_property
    def _targets(self) -> Tensor:
        targets = list_scored_items(self._data, "validation")["target"]
        return torch.tensor(targets, dtype=torch.float64, device=self._device)


def _compute_auroc(positive: Tensor, negative: Tensor) -> Tensor:
    positive, negative = positive.contiguous(), negative.sort().values.contiguous()
    doubled_wins = sum(
        torch.searchsorted(negative, positive, right=right).sum(dim=1) for right in (False, True)
    )
    return torch.as_tensor(doubled_wins).double() / (2 * positive.shape[1] * negative.shape[1])


def _compute_average_precision(positive: Tensor, negative: Tensor) -> Tensor:
    positive, negative = (each.sort().values.contiguous() for each in (positive, negative))
    true_positives = (positive.shape[1] - torch.searchsorted(positive, positive)).double()
    false_positives = negative.shape[1] - torch.searchsorted(negative, positive)
    return (true_positives / (true_positives + false_positives)).mean(dim=1)
