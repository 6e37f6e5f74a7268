"""Each series and snapshot model's definition in plain autograd equals its fused kernels."""

from contextlib import nullcontext

import pytest
import torch
from helpers import sequence_data
from helpers.event_data import REFIT_MODELS
from torch.testing import assert_close

from dygbench.config.declaration import list_built_in_models
from dygbench.ops.dispatch import disable_fused_kernels
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.utils.tensor_trees import map_tensors

# The two paths draw different dropout masks, so the networks run in evaluation mode.
MODEL_CONFIGS = sequence_data.ARCHITECTURES | {
    "agcrn": {"dim": 4, "layers": 2, "units": 3},
    "dygrae": {"dim": 4, "layers": 2},
    "graph_wavenet": {"dim": 4, "layers": 3, "k": 3, "dropout": 0.3},
    "stid": {"dim": 4, "layers": 2, "dropout": 0.15},
    "astgcn": {"dim": 4, "k": 3},
    "dyngraph2vec": {"variant": "aernn", "dim": 4, "lookback": 2, "beta": 5},
    "mpnn_lstm": {"dim": 4, "dropout": 0.5},
    "roland": {"dim": 4, "layers": 2},
    "sgp": {"dim": 5, "units": 4, "layers": 2, "k": 3, "leakage": 0.8, "sigma": 0.7},
    "stgcn": {"dim": 6, "k": 3},
}
DATASETS = {
    "series": ("series", "node_regression", sequence_data.make_series),
    "sparse links": ("snapshots", "link", sequence_data.make_sparse_links),
    "varying nodes": (
        "snapshots",
        "node_regression",
        lambda: sequence_data.make_labeled_snapshots(presence=0.6),
    ),
}
CASES = [
    (model, dataset)
    for model, spec in list_built_in_models().items()
    for dataset, (kind, task, _) in DATASETS.items()
    if not spec.rule and kind in spec.kinds and task in spec.tasks and model not in REFIT_MODELS
]


def list_custom_functions(loss):
    """The names of the hand-written backward passes in the autograd graph of `loss`."""
    pending, visited = [loss.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in visited:
            visited.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return [
        node.name() for node in visited if isinstance(node, torch.autograd.function.FunctionCtx)
    ]


def compute_losses_and_gradients(task):
    """For each training window and a stack of up to two trials."""
    trials = [sequence_data.TRIAL.model_copy(update={"seed": seed}) for seed in (0, 1)]
    stack = build_stacks(task, [TrialState(task, trial) for trial in trials])[0]
    network = stack.network.eval()
    state, results, custom_functions = task.initial_state(network), [], []
    for window in task.iter_batches("train"):
        losses, state = task.compute_loss(network, window, state)
        state = map_tensors(torch.Tensor.detach, state)
        custom_functions += list_custom_functions(losses)
        gradients = torch.autograd.grad(losses.sum(), stack.parameters, materialize_grads=True)
        results.append((losses, *gradients))
    return results, custom_functions


@pytest.mark.parametrize(("model", "dataset"), CASES)
def test_model_definition_equals_fused_kernels(model, dataset, tmp_path):
    experiment, data = sequence_data.build_sequence_experiment(
        DATASETS[dataset][2](), model, tmp_path
    )
    outcomes = []
    for context in (disable_fused_kernels(), nullcontext()):
        with context:
            # A new task, because a task caches the embeddings of a reservoir.
            task = sequence_data.make_task(
                data, experiment, MODEL_CONFIGS[model], dtype=torch.float64
            )
            outcomes.append(compute_losses_and_gradients(task))
    (expected, custom_functions), (actual, fused_functions) = outcomes
    assert set(custom_functions) <= {"_SparseMatmulBackward"}  # the same on every device
    # These apply a sparse kernel only to constants or in a training loss, or have none.
    assert fused_functions or model in ("agcrn", "astgcn", "dyngesn", "dyngraph2vec", "sgp", "stid")
    assert_close(actual, expected, rtol=0, atol=1e-10)
