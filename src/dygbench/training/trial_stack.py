"""Trials that share one network, with the optimizer that gives each its own settings."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from dygbench.evaluation.metrics import is_higher_better
from dygbench.models.base import StreamTrialModel
from dygbench.ops.dense import concatenate_columns
from dygbench.search.schedules import compute_learning_rate
from dygbench.tasks.base import State, Task
from dygbench.training.clipping import clip_gradients
from dygbench.training.runtime import derive_seed, seed_generator
from dygbench.training.trial_state import TrialState, get_trainable_parameters

_ADAM_DEFAULTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}
_LARGE_PARAMETER = 16_000  # elements; a larger gradient is not copied into a shared bucket


class TrialStack:
    """Stacks the weights of `members` as the rows of one matrix, which `network` then views."""

    def __init__(self, task: Task[Any], members: list[TrialState]) -> None:
        self.task = task
        self.members = members
        self.network = members[0].network
        self.state: State = None
        self.weights = torch.stack([member.weights for member in members])
        for member, row in zip(members, self.weights, strict=True):
            member.weights = row
        self.parameters = list(get_trainable_parameters(self.network).values())
        shapes = members[0].shapes.values()
        sizes = [shape.numel() for shape in shapes]
        columns = self.weights.split(sizes, dim=1)
        for parameter, shape, values in zip(self.parameters, shapes, columns, strict=True):
            parameter.data = values.view(shape if len(members) == 1 else (-1, *shape[1:]))
        self._buckets = _make_buckets(sizes)
        self._bucket_lengths = [sum(sizes[bucket]) for bucket in self._buckets]
        self._learning_rates: list[float] = []
        self.update_learning_rates()

    def update_learning_rates(self) -> None:
        """Give each trial the rate that its schedule sets for its next epoch."""
        rates = [get_learning_rate(self.task, member) for member in self.members]
        if rates != self._learning_rates:
            self._learning_rates = rates
            self._optimizer_groups = _group_by_optimizer_config(
                self.members, rates, self._bucket_lengths
            )

    def seed_rng(self, *keys: int) -> None:
        """Only plain modules use the global generator, and they are never stacked."""
        seeds = [member.trial.seed for member in self.members]
        if isinstance(self.network, StreamTrialModel):
            self.network.seeds = [derive_seed(seed, *keys) for seed in seeds]
        seed_generator(self.task.device, seeds[0], *keys)

    def optimizer_step(self, losses: Tensor) -> None:
        """One step of Adam or AdamW, with torch's defaults, on each trial's own loss."""
        gradients = torch.autograd.grad(losses.sum(), self.parameters, materialize_grads=True)
        rows = [gradient.reshape(len(self.members), -1) for gradient in gradients]
        matrices = [concatenate_columns(rows[bucket]).contiguous() for bucket in self._buckets]
        if self.task.max_gradient_norm is not None:
            matrices = clip_gradients(matrices, self.task.max_gradient_norm)
        buckets = [matrix.unbind() for matrix in matrices]
        for member in self.members:
            member.history.steps += 1
        for (lr, weight_decay), group in self._optimizer_groups.items():
            adam(
                group.weights,
                [bucket[index] for index in group.member_indices for bucket in buckets],
                group.exp_avgs,
                group.exp_avg_sqs,
                [],
                group.steps,
                fused=True,
                decoupled_weight_decay=self.task.decoupled_decay,
                lr=lr,
                weight_decay=weight_decay,
                **_ADAM_DEFAULTS,
            )


def get_learning_rate(task: Task[Any], member: TrialState) -> float:
    """The rate of the trial's next epoch."""
    assert member.trial.lr is not None
    maximize = is_higher_better(task.experiment.dataset.select_by)
    validation = member.history.validation
    return compute_learning_rate(
        member.trial.lr, task.training, member.epochs, validation, maximize
    )


@dataclass
class _OptimizerGroup:
    """The trials that one call of Adam updates. Each list has a tensor per trial and bucket."""

    member_indices: list[int] = field(default_factory=list)
    weights: list[Tensor] = field(default_factory=list)
    exp_avgs: list[Tensor] = field(default_factory=list)
    exp_avg_sqs: list[Tensor] = field(default_factory=list)
    steps: list[Tensor] = field(default_factory=list)


def _group_by_optimizer_config(
    members: list[TrialState], learning_rates: list[float], bucket_lengths: list[int]
) -> dict[tuple[float, float], _OptimizerGroup]:
    """By learning rate and `weight_decay`, which the seeds of a configuration often share."""
    groups: dict[tuple[float, float], _OptimizerGroup] = defaultdict(_OptimizerGroup)
    for index, member in enumerate(members):
        assert member.trial.weight_decay is not None
        group = groups[learning_rates[index], member.trial.weight_decay]
        group.member_indices.append(index)
        group.weights += member.weights.split(bucket_lengths)
        group.exp_avgs += member.exp_avg.split(bucket_lengths)
        group.exp_avg_sqs += member.exp_avg_sq.split(bucket_lengths)
        # Exact in single precision up to 16 million, long after the bias correction has reached 1.
        step = member.weights.new_tensor(member.history.steps, dtype=torch.float32)
        group.steps += [step.clone() for _ in bucket_lengths]
    return groups


def _make_buckets(sizes: list[int]) -> list[slice]:
    """One bucket per large parameter, and one for the small ones between two of them."""
    large_indices = [index for index, size in enumerate(sizes) if size >= _LARGE_PARAMETER]
    boundaries = sorted({0, *large_indices, *(index + 1 for index in large_indices), len(sizes)})
    return [slice(*bounds) for bounds in pairwise(boundaries)]


def build_stacks(task: Task[Any], members: list[TrialState]) -> list[TrialStack]:
    groups = partition_trials(members, task.max_stack_size, task.mixes_seeds)
    return [TrialStack(task, group) for group in groups]


def partition_trials(
    members: list[TrialState], max_size: int, mixes_seeds: bool
) -> list[list[TrialState]]:
    """As few groups as `max_size` allows, of nearly equal size."""
    pools: dict[int, list[TrialState]] = {}
    for member in members:
        pools.setdefault(0 if mixes_seeds else member.trial.seed, []).append(member)
    groups = []
    for pool in pools.values():
        num_groups = math.ceil(len(pool) / max_size)
        groups += [pool[start::num_groups] for start in range(num_groups)]
    return groups
