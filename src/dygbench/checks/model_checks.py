"""The checks of a trained model. Each raises a `ModelError` that names the likely cause, and
`dygbench check` prints its docstring."""

import logging
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from dygbench.checks.evaluator import ModelEvaluator, make_trial
from dygbench.checks.kind_profiles import Perturbation
from dygbench.checks.model_under_test import ModelUnderTest, train_one_epoch
from dygbench.checks.refit_profile import RefitProfile
from dygbench.checks.samples import SampleVariant
from dygbench.config.specs import KIND_SPECS, TASK_SPECS
from dygbench.errors import LeakError, ModelError
from dygbench.training.cohort import TrialCohort
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.utils.tensor_trees import map_tensors

logger = logging.getLogger(__name__)

FITTING_EPOCHS = 30
FITTING_LEARNING_RATES = (0.01, 0.002)
# The seeds and learning rates of further trials, for a model whose outputs ignore the data.
_RETRY_TRIALS = ((1, 1e-3), (2, 1e-4), (3, 1e-2))


class CheckNotApplicable(Exception):
    """The message says why a check does not apply to this model."""


def check_shapes(subject: ModelUnderTest) -> None:
    """Shapes: it trains, and its outputs have the expected shapes"""
    _require_finite(
        subject.trained_cohort, "Look for a division by zero, or a logarithm or root of it."
    )
    if (first_config := subject.model_configs[0]) != subject.model_config:
        _require_finite(
            train_one_epoch(subject.build_task(model_config=first_config)),
            f"Look at the grid's point {first_config}.",
        )


def check_edge_cases(subject: ModelUnderTest) -> None:
    """Edge cases: it handles degenerate data in each of its tasks"""
    for task in subject.tasks:
        has_transient_nodes = (
            TASK_SPECS[task].has_classes
            and KIND_SPECS[subject.kind].has_snapshots
            and not subject.has_per_node_weights
        )
        cause = f"The data for the task {task} had {subject.profile.edge_case_description}."
        if has_transient_nodes:
            cause += (
                " Its nodes came and went, so every tensor of the state must lead with the node "
                "axis, unless the class sets `node_state = False`."
            )
        variant = SampleVariant(has_edge_cases=True, has_transient_nodes=has_transient_nodes)
        try:
            cohort = train_one_epoch(subject.build_task(variant, task))
        except Exception as error:
            error.add_note(cause)
            raise
        _require_finite(cohort, f"{cause} Look for a division by a degree or a deviation of 0.")


def check_gradients(subject: ModelUnderTest) -> None:
    """Gradients: every parameter receives a gradient"""
    stack = subject.evaluator.restore_stack()
    task, network = stack.task, stack.network.train()
    if unregistered := list(_find_unregistered_layers(network)):
        raise ModelError(
            f"{_format_names(unregistered)}: layers in a plain list or dict are never trained or "
            "saved. Use nn.ModuleList, nn.ModuleDict or nn.ParameterList."
        )
    unreached = {name: value for name, value in network.named_parameters() if value.requires_grad}
    state = task.initial_state(network)
    for batch in task.iter_batches("train"):
        loss, state = task.compute_loss(network, batch, state)
        if loss is not None and unreached:
            gradients = torch.autograd.grad(
                loss.sum(), [*unreached.values()], materialize_grads=True
            )
            unreached = {
                name: unreached[name]
                for name, gradient in zip(unreached, gradients, strict=True)
                if not gradient.any()
            }
        state = map_tensors(torch.Tensor.detach, state)
    if unreached:
        raise ModelError(
            f"No gradient reaches {_format_names(unreached)}. A layer is unused, or the way back "
            "to it is cut by .detach(), .data, .item(), torch.no_grad() or NumPy. `encoder` stands "
            "before your model: if it is listed, the features are not used."
        )


def check_reproducibility(subject: ModelUnderTest) -> None:
    """Reproducibility: the same seed gives the same result"""
    weights, evaluator = subject.trial_state.weights, subject.evaluator
    if not torch.equal(train_one_epoch(subject.build_task()).members[0].weights, weights):
        raise ModelError(
            "Two runs with one seed ended with different weights. Draw random numbers from torch's "
            "global generator, not from NumPy's or Python's, and keep nothing in the class."
        )
    if torch.equal(train_one_epoch(subject.build_task(), seed=1).members[0].weights, weights):
        raise ModelError("Two seeds gave the same weights. Remove the call of torch.manual_seed.")
    stack, expected = evaluator.restore_stack(), evaluator.get_outputs()
    evaluator.compute_outputs(stack)
    if not np.array_equal(evaluator.compute_outputs(stack), expected):
        raise ModelError(
            "A second evaluation differs from the first. The module keeps something from the data "
            "in its attributes; that belongs in the state."
        )
    if not np.array_equal(evaluator.compute_outputs(evaluator.restore_stack(seed=1)), expected):
        raise ModelError(
            "Its saved weights do not restore it. A random tensor is a plain attribute; keep it "
            "with register_buffer."
        )
    repeated_forward = Perturbation(repeat_forward=True)
    if subject.profile.has_queries and not evaluator.is_invariant(repeated_forward):
        raise ModelError("`forward` changes the state. Only `update` may.")


def check_permutation_equivariance(subject: ModelUnderTest) -> None:
    """Node permutation: renumbering the nodes changes no prediction"""
    if subject.has_per_node_weights:
        raise CheckNotApplicable("it has weights for each node")
    if isinstance(subject.profile, RefitProfile):
        raise CheckNotApplicable("`refit` gets the nodes numbered by their first link")
    if not subject.evaluator.is_invariant(Perturbation(SampleVariant(permute_nodes=True))):
        raise ModelError(
            "The predictions depend on how the nodes are numbered. Look for a view or reshape "
            "where a transpose is meant, a layer that runs along the node axis, or a node's number "
            "used as a value."
        )


def check_fitting(subject: ModelUnderTest) -> None:
    """Fitting: it can fit a small task"""
    profile, min_relative_loss = subject.profile, math.inf
    for lr in FITTING_LEARNING_RATES:
        cohort = train_one_epoch(subject.build_task(), lr=lr)
        history = cohort.members[0].history
        losses = history.train_loss
        while cohort.list_running():
            relative_loss = losses[-1] / profile.constant_loss
            # A custom loss has an unknown scale, and some training batches precede the first fit.
            if subject.has_custom_loss or isinstance(profile, RefitProfile):
                relative_loss = profile.compute_relative_error(history.validation[-1])
            min_relative_loss = min(min_relative_loss, relative_loss)
            if min_relative_loss < profile.max_relative_loss:
                return
            if len(losses) == FITTING_EPOCHS:
                break
            cohort.run_epoch()
    raise ModelError(
        f"In {FITTING_EPOCHS} epochs its loss fell to {min_relative_loss:.0%} of a constant "
        f"prediction's, not to {profile.max_relative_loss:.0%}. Look for inputs that never reach "
        "the output, a saturated or dead activation, or an output that is squashed although it "
        "should be a logit."
    )


def check_causality(subject: ModelUnderTest) -> None:
    """Causality: later data cannot change an earlier prediction"""
    if embedding_subject := subject.select_embedding_task():
        check_causality(embedding_subject)
    _check_profile_for_leaks(subject)
    if subject.model.query_history and KIND_SPECS[subject.kind].is_stream:
        _check_profile_for_leaks(subject.select_query_history())


def _check_profile_for_leaks(subject: ModelUnderTest) -> None:
    # One epoch can deactivate every ReLU of a leaking branch, so the initial weights count too.
    initial = subject.build_evaluator(TrialState(subject.build_task(), make_trial(seed=0)))
    conclusive = [_check_weights_for_leaks(subject, each) for each in (subject.evaluator, initial)]
    if any(conclusive):
        return
    for seed, lr in _RETRY_TRIALS:
        [trial_state] = train_one_epoch(subject.build_task(), seed, lr).members
        if _check_weights_for_leaks(subject, subject.build_evaluator(trial_state)):
            return
    logger.warning(
        "The leak check of %s is inconclusive: its predictions ignore the generated data.",
        subject.model.name,
    )


def check_state_propagation(subject: ModelUnderTest) -> None:
    """State propagation: an earlier step affects a later prediction"""
    if not getattr(getattr(subject.trial_state.network, "model", None), "node_state", False):
        raise CheckNotApplicable("it is not recurrent over steps with a state for each node")
    last_step = subject.get_data().metadata.parts["test"][1] - 1
    perturbation = Perturbation(SampleVariant(resampled=range(last_step - 4, last_step - 2)))
    evaluator = subject.evaluator
    if np.array_equal(evaluator.get_outputs(perturbation)[-1], evaluator.get_outputs()[-1]):
        raise ModelError(
            "Changing the data three steps back changes nothing: the state is dropped. Pass it to "
            "the cell, and return the new one."
        )


CHECKS = (
    check_shapes,
    check_edge_cases,
    check_gradients,
    check_reproducibility,
    check_permutation_equivariance,
    check_fitting,
    check_causality,
    check_state_propagation,
)


def _check_weights_for_leaks(subject: ModelUnderTest, evaluator: ModelEvaluator) -> bool:
    """Raise `LeakError` on a leak. Return whether the outputs respond to the data at all."""
    if not np.isfinite(evaluator.get_outputs()).all():
        return False
    profile, data = subject.profile, subject.get_data()
    resampled_future = Perturbation(SampleVariant(resampled=profile.get_future_range(data)))
    if not evaluator.is_invariant(resampled_future, profile.count_past_rows(data)):
        raise LeakError(profile.leak_message)
    if profile.has_queries and not evaluator.is_invariant(Perturbation(reverse_columns=True)):
        raise LeakError(
            "A candidate's score depends on its column, which gives the true target away. Score "
            "each candidate on its own."
        )
    return evaluator.is_sensitive(resampled_future)


def _require_finite(cohort: TrialCohort, cause: str) -> None:
    stacks = build_stacks(cohort.task, cohort.members)
    [predictions] = predict_split(cohort.task, stacks, "test", replay=True)
    is_finite = all(np.isfinite(values).all() for values in predictions.values())
    if cohort.members[0].history.diverged or not is_finite:
        raise ModelError(f"The loss, a gradient or a prediction is not finite. {cause}")


def _find_unregistered_layers(network: nn.Module) -> Iterator[str]:
    """The names of the lists, tuples and dicts that hold parameters unknown to `network`."""
    registered_ids = {id(parameter) for parameter in network.parameters()}
    for module_path, module in network.named_modules():
        for name, value in vars(module).items():
            items: Any = value.values() if isinstance(value, dict) else value
            for item in items if isinstance(value, list | tuple | dict) else ():
                tensors = item.parameters() if isinstance(item, nn.Module) else [item]
                if any(
                    isinstance(t, nn.Parameter) and id(t) not in registered_ids for t in tensors
                ):
                    yield f"{module_path}.{name}".lstrip(".")
                    break


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name.removeprefix('model.').removeprefix('module.')}`" for name in names)
