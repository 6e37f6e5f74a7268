"""Large single-precision products, which use other kernels than small ones."""

import pytest
import torch
from helpers import sequence_data
from torch.testing import assert_close

from dygbench.training.trial_state import TrialState, get_trainable_parameters


@pytest.mark.parametrize("model", ["tgcn", "gcrn_gru", "gclstm", "lrgcn"])
def test_wide_model_gradients_in_float32_match_float64(route, model, tmp_path):
    results = []
    for dtype in (torch.float32, torch.float64):
        raw, directory = sequence_data.make_sparse_links(steps=12, nodes=400), tmp_path / str(dtype)
        task = sequence_data.build_sequence_task(raw, model, directory, {"dim": 128}, dtype)
        network = TrialState(task, sequence_data.TRIAL).network
        loss, _ = task.compute_loss(network, next(task.iter_batches("train")), None)
        parameters = list(get_trainable_parameters(network).values())
        results.append((loss, *torch.autograd.grad(loss, parameters, materialize_grads=True)))
    assert_close(*results, check_dtype=False, atol=1e-5, rtol=1e-3)
