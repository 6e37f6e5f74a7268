"""Trials whose training, replay and validation steps each run as one graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dygbench.ops.counter_random import CounterGenerator, draw_odd_integers
from dygbench.tasks.base import State, Task
from dygbench.tasks.static.base import DEFERRED_STATE, BatchSource, StaticBatch
from dygbench.training.clipping import clip_gradients
from dygbench.training.loops import PREDICT_KEY, REPLAY_KEY
from dygbench.training.runtime import derive_seed, seed_generator
from dygbench.training.static.graphs import GraphPool
from dygbench.training.static.network import StackedNetwork
from dygbench.training.static.optimizer import StackedAdam
from dygbench.training.static.runner import Outputs, Step, StepRunner
from dygbench.training.trial_stack import get_learning_rate
from dygbench.training.trial_state import TrialState, get_frozen_tensors

_ERROR_FLAGS = "error flags"
_MAX_ERROR_FLAGS = 2


@dataclass(frozen=True)
class StackContext:
    """What the stacks of a task share.

    Attributes:
        is_vectorized: Whether `vmap` provides the trial axis.
        report_fallback: Receives the error because of which a step is not captured.
        is_random: If False, dropout is off and random numbers are constant.
    """

    task: Task[Any]
    source: BatchSource
    is_vectorized: bool
    report_fallback: Callable[[Exception], None]
    is_random: bool = True


class StaticStack:
    """The rows of a (trial, parameter) matrix. A row without a trial is computed but not updated.

    Args:
        rows: The trial in each row, or None.
        pool: Captures the steps. With None, they are eager.
    """

    def __init__(
        self, context: StackContext, rows: Sequence[TrialState | None], pool: GraphPool | None
    ) -> None:
        self.context, self.rows = context, list(rows)
        task, first = context.task, self.members[0]
        filled = [member or first for member in rows]
        shares_frozen = bool(getattr(task, "reservoirs", None))
        self._network = StackedNetwork(filled, context.is_vectorized, shares_frozen)
        weights, exp_avg, exp_avg_sq = [
            torch.stack([getattr(member, name) for member in filled])
            for name in ("weights", "exp_avg", "exp_avg_sq")
        ]
        self._optimizer = StackedAdam(
            weights, exp_avg, exp_avg_sq, first.history.steps, task.decoupled_decay
        )
        self._total_loss = first.weights.new_zeros(len(rows))
        self._error_flags = first.weights.new_zeros(_MAX_ERROR_FLAGS, dtype=torch.bool)
        results = [self._total_loss, self._error_flags, *self._network.frozen.values()]
        self._runner = StepRunner(
            pool,
            mutable=[*self._optimizer.list_tensors(), *results],
            # Not the weights: Adam amplifies the rounding errors of a gradient near 0.
            verified=[self._optimizer.exp_avg, *results],
            report_fallback=context.report_fallback,
        )

    @property
    def members(self) -> list[TrialState]:
        return [member for member in self.rows if member]

    def list_member_rows(self) -> list[int]:
        return [row for row, member in enumerate(self.rows) if member]

    def holds_rows(self, rows: Sequence[TrialState | None]) -> bool:
        """Whether `rows` are this stack's, apart from vacated ones."""
        if len(rows) != len(self.rows):
            return False
        return all(new in (None, old) for new, old in zip(rows, self.rows, strict=True))

    def discard_graphs(self) -> None:
        """Free their memory now: the stack is in a reference cycle."""
        del self._runner

    def load_trial(self, member: TrialState) -> None:
        """Make `member` the trial of a stack of one, which keeps its graphs."""
        self.rows = [member]
        self._optimizer.weights.copy_(member.weights)
        own_tensors = get_frozen_tensors(member.network)
        for name, tensor in self._network.get_frozen_row(0).items():
            tensor.copy_(own_tensors[name])

    def train_epoch(self, batches: list[StaticBatch], epoch: int) -> list[float]:
        """Each member's mean loss. The members receive their new weights and moments."""
        optimizer, task = self._optimizer, self.context.task
        optimizer.configure_trials(
            [get_learning_rate(task, member) if member else 0 for member in self.rows],
            [member.trial.weight_decay or 0 if member else 0 for member in self.rows],
        )
        self._total_loss.zero_()
        self.reset_state()
        self._run_pass(self._train_step, batches, epoch, training=True)
        num_steps = int(optimizer.num_steps)
        num_scored_batches = max(num_steps - self.members[0].history.steps, 1)
        for row, member in zip(self.list_member_rows(), self.members, strict=True):
            member.history.steps = num_steps
            member.weights = optimizer.weights[row]
            member.exp_avg, member.exp_avg_sq = optimizer.exp_avg[row], optimizer.exp_avg_sq[row]
            if stacked_tensors := self._network.get_frozen_row(row):
                for name, tensor in get_frozen_tensors(member.network).items():
                    tensor.copy_(stacked_tensors[name])
        return (self._total_loss[self.list_member_rows()] / num_scored_batches).tolist()

    def reset_state(self) -> None:
        self._runner.set_state(self.context.source.get_initial_state(self.members[0].network))

    def replay_history(self, batches: list[StaticBatch]) -> None:
        self.reset_state()
        self._run_pass(self._replay_step, batches, REPLAY_KEY, training=False)

    def predict(self, batches: list[StaticBatch]) -> Outputs:
        """The members' predictions, (member, item, ...), from the present state."""
        outputs = self._run_pass(self._predict_step, batches, PREDICT_KEY, training=False)
        outputs, rows = [output for output in outputs if output], self.list_member_rows()
        return {
            name: torch.cat([output[name] for output in outputs], dim=1)[rows]
            for name in (outputs[0] if outputs else ())
        }

    def compute_gradients(self, batches: list[StaticBatch]) -> list[Outputs]:
        """Each batch's "loss", (row, 1), and "gradient", (row, parameter), without any update."""
        self.reset_state()
        batches = [batch._replace(selection=None) for batch in batches]
        return self._run_pass(self._gradient_step, batches, 0, training=True)

    def _run_pass(
        self, step: Step, batches: list[StaticBatch], pass_key: int, training: bool
    ) -> list[Outputs]:
        self._network.network.train(training)
        device, seeds = self._total_loss.device, [m.trial.seed if m else 0 for m in self.rows]
        keys = [draw_odd_integers(derive_seed(seed, pass_key), len(batches)) for seed in seeds]
        outputs = self._runner.run_pass(
            step,
            batches,
            torch.from_numpy(np.column_stack(keys)).to(device),
            lambda index: seed_generator(device, self.members[0].trial.seed, pass_key, index),
        )
        self.context.source.raise_errors(self._error_flags.tolist())
        return outputs

    def _train_step(self, batch: Any, keys: Tensor, state: State) -> tuple[Outputs, State]:
        outputs, state = self._gradient_step(batch, keys, state)
        if outputs:
            gradient, max_norm = outputs["gradient"], self.context.task.max_gradient_norm
            if max_norm is not None:
                [gradient] = clip_gradients([gradient], max_norm)
            self._optimizer.step(gradient)
            self._total_loss += outputs["loss"][:, 0]
        return {}, state

    def _gradient_step(self, batch: Any, keys: Tensor, state: State) -> tuple[Outputs, State]:
        def compute_loss(network: Any, batch: Any, state: State) -> tuple[Outputs, State]:
            losses, state = self.context.task.compute_loss(network, batch, state)
            return {} if losses is None else {"loss": losses}, state

        weights = self._optimizer.weights.detach().requires_grad_()
        with torch.enable_grad():
            outputs, state = self._call_network(compute_loss, weights, batch, keys, state)
            if not outputs:
                return {}, state
            [gradient] = torch.autograd.grad(outputs["loss"].sum(), weights)
        return {"loss": outputs["loss"].detach()[:, None], "gradient": gradient}, state

    @torch.no_grad()
    def _replay_step(self, batch: Any, keys: Tensor, state: State) -> tuple[Outputs, State]:
        def update_state(network: Any, batch: Any, state: State) -> tuple[Outputs, State]:
            return {}, self.context.task.update_state(network, batch, state)

        return self._call_network(update_state, self._optimizer.weights, batch, keys, state)

    @torch.no_grad()
    def _predict_step(self, batch: Any, keys: Tensor, state: State) -> tuple[Outputs, State]:
        predict = self.context.task.predict
        return self._call_network(predict, self._optimizer.weights, batch, keys, state)

    def _call_network(
        self,
        function: Callable[[Any, Any, State], tuple[Outputs, State]],
        weights: Tensor,
        batch: Any,
        keys: Tensor,
        state: State,
    ) -> tuple[Outputs, State]:
        context = self.context

        def run_batch(network: Any, state: State) -> tuple[Outputs, State]:
            if state is DEFERRED_STATE:  # it may depend on the weights
                state = context.task.initial_state(network)
            outputs, state = function(network, batch, state)
            flags = context.source.flag_errors(batch)
            return outputs if flags is None else outputs | {_ERROR_FLAGS: flags[None]}, state

        generator = CounterGenerator(keys, context.is_random)
        outputs, state = self._network.call_function(run_batch, weights, generator, state)
        if (flags := outputs.pop(_ERROR_FLAGS, None)) is not None:
            self._error_flags |= flags.any(dim=0) if len(flags) > 1 else flags[0]
        return outputs, state
