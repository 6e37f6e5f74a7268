"""One trial while it trains: its weights, optimizer state and early stopping."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dygbench.config.plan import TrainingConfig, Trial
from dygbench.data.containers import Array
from dygbench.evaluation.records import Status
from dygbench.evaluation.scoring import JointScore
from dygbench.search.checkpoints import TrialCheckpoint, TrialHistory
from dygbench.search.stopping import get_stop_status, is_improvement
from dygbench.tasks.base import Task
from dygbench.training.runtime import seed_generator


class TrialSlot(NamedTuple):
    """The position of a trial in the GPU engine's stacks."""

    stack_index: int
    row: int
    stack_size: int


class TrialState:
    """A trial whose model is initialized from `trial.seed`.

    Attributes:
        weights: All trainable parameters, flattened, (parameter,).
        best: The parameters and buffers after the best epoch, by name.
    """

    def __init__(self, task: Task[Any], trial: Trial) -> None:
        self.trial = trial
        self.history = TrialHistory()
        self.slot: TrialSlot | None = None
        seed_generator(torch.device("cpu"), trial.seed)
        self.network = task.build_model().to(task.device, task.dtype)
        trainable = get_trainable_parameters(self.network)
        self.shapes = {name: parameter.shape for name, parameter in trainable.items()}
        # Flat, so that a stack's trials are the rows of one matrix.
        self.weights = torch.cat([parameter.detach().flatten() for parameter in trainable.values()])
        self.exp_avg = torch.zeros_like(self.weights)
        self.exp_avg_sq = torch.zeros_like(self.weights)
        self.best = self.copy_weights()

    @property
    def epochs(self) -> int:
        return len(self.history.train_loss)

    def end_epoch(self, loss: float, score: float, higher_is_better: bool) -> None:
        history = self.history
        if not (math.isfinite(loss) and math.isfinite(score)):
            history.diverged = True
            return
        history.train_loss.append(loss)
        history.validation.append(float(score))
        if isinstance(score, JointScore):
            history.secondary.append(score.secondary)
        if is_improvement(
            history.validation, self.epochs, history.best_epoch, higher_is_better, history.secondary
        ):
            history.best_epoch = self.epochs
            self.best = self.copy_weights()

    def get_status(self, training: TrainingConfig) -> Status | None:
        """Why the trial has stopped; None while it runs."""
        if self.history.diverged:
            return "diverged"
        return get_stop_status(self.epochs, self.history.best_epoch, training)

    def copy_weights(self) -> dict[str, Tensor]:
        """A copy of this trial's parameters and buffers."""
        chunks = self.weights.split([shape.numel() for shape in self.shapes.values()])
        trainable = {
            name: chunk.view(shape)
            for (name, shape), chunk in zip(self.shapes.items(), chunks, strict=True)
        }
        return {
            name: tensor.clone()
            for name, tensor in (trainable | get_frozen_tensors(self.network)).items()
        }

    def load_weights(self, weights: Mapping[str, Tensor | Array]) -> None:
        tensors = {name: torch.as_tensor(value) for name, value in weights.items()}
        self.weights = torch.cat([tensors[name].flatten() for name in self.shapes]).to(self.weights)
        for name, tensor in get_frozen_tensors(self.network).items():
            tensor.copy_(tensors[name])

    def make_checkpoint(self) -> TrialCheckpoint:
        tensors = {"mean": self.exp_avg.clone(), "square": self.exp_avg_sq.clone()}
        for prefix, weights in (("now", self.copy_weights()), ("best", self.best)):
            tensors |= {f"{prefix}/{name}": tensor for name, tensor in weights.items()}
        if self.slot:
            tensors["slot"] = torch.tensor(self.slot)
        return TrialCheckpoint(tensors_to_arrays(tensors), deepcopy(self.history))

    def load_checkpoint(self, checkpoint: TrialCheckpoint) -> None:
        tensors = {
            name: torch.tensor(array, device=self.weights.device)
            for name, array in checkpoint.arrays.items()
        }
        self.load_weights({name: tensors[f"now/{name}"] for name in self.best})
        self.best = {name: tensors[f"best/{name}"] for name in self.best}
        self.exp_avg, self.exp_avg_sq = tensors["mean"], tensors["square"]
        self.slot = TrialSlot(*tensors["slot"].tolist()) if "slot" in tensors else None
        self.history = deepcopy(checkpoint.history)


def get_trainable_parameters(network: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in network.named_parameters() if value.requires_grad}


def get_frozen_tensors(network: nn.Module) -> dict[str, Tensor]:
    """The buffers and frozen parameters."""
    stored = network.state_dict(keep_vars=True)
    return {name: value.detach() for name, value in stored.items() if not value.requires_grad}


def tensors_to_arrays(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
