"""One pass over a split of the data. Each batch is built once and serves every stack."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dygbench.data.containers import Array
from dygbench.data.links import merge_predictions
from dygbench.data.split import SPLITS
from dygbench.evaluation.scoring import compute_selection_score
from dygbench.tasks.base import Task
from dygbench.training.trial_stack import TrialStack
from dygbench.training.trial_state import tensors_to_arrays
from dygbench.types import Split
from dygbench.utils.tensor_trees import map_tensors

# Seed keys that differ from those of the epochs, which count from 0.
REPLAY_KEY, PREDICT_KEY = -3, -4
_MAX_PREDICTION_ELEMENTS = 1 << 26


def train_epoch(task: Task[Any], stacks: list[TrialStack], epoch: int) -> list[float]:
    """Each trial's mean loss over the batches."""
    _reset_stacks(task, stacks, training=True)
    for stack in stacks:
        stack.update_learning_rates()
    totals = [stack.weights.new_zeros(len(stack.members)) for stack in stacks]
    num_scored_batches = 0
    for index, batch in enumerate(task.iter_batches("train", epoch)):
        losses = None
        for stack, total in zip(stacks, totals, strict=True):
            stack.seed_rng(epoch, index)
            losses, state = task.compute_loss(stack.network, batch, stack.state)
            if losses is not None:
                stack.optimizer_step(losses)
                losses = losses.detach()
                total += losses
            stack.state = map_tensors(Tensor.detach, state)
        num_scored_batches += losses is not None
    return (torch.cat(totals) / max(num_scored_batches, 1)).tolist()


def compute_validation_scores(
    task: Task[Any], stacks: list[TrialStack], replay: bool
) -> list[float]:
    chunk_size = max(1, _MAX_PREDICTION_ELEMENTS // (task.validation_size * len(stacks[0].members)))
    return [
        compute_selection_score(task.data, task.experiment.dataset.select_by, predictions)
        for start in range(0, len(stacks), chunk_size)
        for predictions in predict_split(
            task, stacks[start : start + chunk_size], "validation", replay
        )
    ]


def predict_split(
    task: Task[Any], stacks: list[TrialStack], split: Split, replay: bool
) -> Iterator[dict[str, Array]]:
    """Each trial's predictions. With `replay`, the state is first rebuilt up to `split`."""
    passes = [
        _predict_pass(each, stacks, split, replay or each is not task)
        for each in task.list_passes(split)
    ]
    return map(merge_predictions, zip(*passes, strict=True))


@torch.no_grad()
def replay_history(task: Task[Any], stacks: list[TrialStack], split: Split) -> None:
    """Rebuild each stack's state up to the start of `split`."""
    _reset_stacks(task, stacks, training=False)
    for index, batch in enumerate(task.iter_warmup_batches(split)):
        for stack in stacks:
            stack.seed_rng(REPLAY_KEY, index)
            stack.state = task.update_state(stack.network, batch, stack.state)


@torch.no_grad()
def _predict_pass(
    task: Task[Any], stacks: list[TrialStack], split: Split, replay: bool
) -> Iterator[dict[str, Array]]:
    for stack in stacks:
        stack.network.eval()
    if replay:
        replay_history(task, stacks, split)
    outputs: list[list[dict[str, Array]]] = [[] for _ in stacks]
    for index, batch in enumerate(task.iter_batches(split)):
        for stack, stack_outputs in zip(stacks, outputs, strict=True):
            stack.seed_rng(PREDICT_KEY, index)
            predictions, stack.state = task.predict(stack.network, batch, stack.state)
            if predictions:
                stack_outputs.append(tensors_to_arrays(predictions))
    for stack, stack_outputs in zip(stacks, outputs, strict=True):
        for row in range(len(stack.members)):
            yield {
                name: np.concatenate([batch_output[name][row] for batch_output in stack_outputs])
                for name in stack_outputs[0]
            }


@torch.no_grad()
def measure_forward_seconds(task: Task[Any], stacks: list[TrialStack]) -> list[float]:
    """Each stack's time for one pass over all splits, excluding the time to build batches."""
    is_cuda = task.device.type == "cuda"
    clock = time.perf_counter if is_cuda else time.process_time
    seconds = [0.0] * len(stacks)
    for split in SPLITS:
        if split == "train" or next(iter(task.iter_warmup_batches(split)), None) is None:
            _reset_stacks(task, stacks, training=False)
        for batch in task.iter_batches(split):
            for index, stack in enumerate(stacks):
                start_time = clock()
                stack.state = task.run_forward(stack.network, batch, stack.state)
                if is_cuda:
                    torch.cuda.synchronize()
                seconds[index] += clock() - start_time
    return seconds


def _reset_stacks(task: Task[Any], stacks: list[TrialStack], training: bool) -> None:
    for stack in stacks:
        stack.network.train(training)
        stack.state = task.initial_state(stack.network)
