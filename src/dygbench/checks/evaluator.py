"""Evaluates a model with fixed weights, and tests its predictions for invariance."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from dygbench.checks.kind_profiles import KindProfile, Perturbation
from dygbench.checks.samples import DEFAULT_VARIANT, SampleShape, SampleVariant
from dygbench.checks.sampling_noise import NUM_DIFFERENCES, DisableDropout, has_nonzero_mean
from dygbench.config.plan import Trial
from dygbench.data.containers import Array
from dygbench.tasks.base import Task
from dygbench.training.trial_stack import TrialStack, build_stacks
from dygbench.training.trial_state import TrialState

UNPERTURBED = Perturbation()
_MAX_SAMPLING_SEEDS = 2 * NUM_DIFFERENCES


class ModelEvaluator:
    """Runs a model on variants of the generated data, each time as a newly built network.

    Args:
        build_task: Builds the task for a variant of the data.
        weights: The model's parameters and buffers, by name.
    """

    def __init__(
        self,
        profile: KindProfile,
        shape: SampleShape,
        build_task: Callable[[SampleVariant], Task[Any]],
        weights: dict[str, Tensor],
    ) -> None:
        self._profile, self._shape = profile, shape
        self._build_task, self._weights = build_task, weights
        self._outputs: dict[tuple[Perturbation, int, bool], Array] = {}

    def restore_stack(
        self, variant: SampleVariant = DEFAULT_VARIANT, seed: int = 0, sampling_seed: int = 0
    ) -> TrialStack:
        """A network that is initialized from `seed` and then loads the weights."""
        task = self._build_task(variant)
        trial_state = TrialState(task, make_trial(seed))
        trial_state.load_weights(self._weights)
        trial_state.trial = make_trial(sampling_seed)
        return build_stacks(task, [trial_state])[0]

    def compute_outputs(self, stack: TrialStack, perturbation: Perturbation = UNPERTURBED) -> Array:
        """The test predictions (row, node) of `stack`, which was restored for that variant."""
        node_indices = replace(perturbation.variant, shape=self._shape).node_indices
        return self._profile.compute_outputs(stack, node_indices, perturbation)

    def get_outputs(
        self,
        perturbation: Perturbation = UNPERTURBED,
        sampling_seed: int = 0,
        disable_dropout: bool = False,
    ) -> Array:
        """The cached outputs of a newly restored network."""
        key = (perturbation, sampling_seed, disable_dropout)
        if key not in self._outputs:
            stack = self.restore_stack(perturbation.variant, sampling_seed=sampling_seed)
            with DisableDropout() if disable_dropout else nullcontext():
                self._outputs[key] = self.compute_outputs(stack, perturbation)
        return self._outputs[key]

    def is_invariant(self, perturbation: Perturbation, num_rows: int | None = None) -> bool:
        """Whether `perturbation` leaves the first `num_rows` rows of the outputs unchanged.

        Only rounding errors are tolerated: noise never widens the tolerance. Both sides get the
        same random draws, and dropout is disabled. If a model still samples, a perturbation may
        assign the draws to other nodes, so the mean difference over several seeds decides.
        """
        if not self._is_stochastic(self._needs_dropout_disabled):
            return not self.is_sensitive(perturbation, num_rows)
        differences = []
        for sampling_seed in range(_MAX_SAMPLING_SEEDS):
            difference = self._compute_difference(perturbation, sampling_seed)[:num_rows]
            if not np.isfinite(difference).all():
                return False
            if self._exceeds_tolerance(difference):
                differences.append(difference)
            elif sampling_seed and not differences:
                break
            if len(differences) == NUM_DIFFERENCES:
                return not has_nonzero_mean(differences)
        return True

    def is_sensitive(self, perturbation: Perturbation, num_rows: int | None = None) -> bool:
        """Whether `perturbation` changes one of the first `num_rows` rows, under one seed."""
        return self._exceeds_tolerance(self._compute_difference(perturbation, 0)[:num_rows])

    @cached_property
    def _needs_dropout_disabled(self) -> bool:
        return self._is_stochastic(disable_dropout=False)

    def _is_stochastic(self, disable_dropout: bool) -> bool:
        first, second = (self.get_outputs(UNPERTURBED, seed, disable_dropout) for seed in (0, 1))
        return not np.array_equal(first, second)

    def _compute_difference(self, perturbation: Perturbation, sampling_seed: int) -> Array:
        expected, actual = (
            self.get_outputs(each, sampling_seed, self._needs_dropout_disabled)
            for each in (UNPERTURBED, perturbation)
        )
        return np.asarray(actual - expected)

    def _exceeds_tolerance(self, difference: Array) -> bool:
        expected = self.get_outputs()
        tolerance = 1e-4 * expected.std() + 1e-5 * np.abs(expected).max()
        return not np.abs(difference).max() <= tolerance  # NaN exceeds it


def make_trial(seed: int, lr: float = 0.01) -> Trial:
    return Trial(seed=seed, lr=lr, weight_decay=0.0)
