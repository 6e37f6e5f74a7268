"""A batch that is scored in chunks gives the loss, gradient and predictions of the whole batch."""

import numpy as np
import pytest
import torch
from helpers.event_data import (
    MODELS,
    build_event_task,
    build_events,
    make_random_events,
    predict_event_split,
    prepare_event_data,
    train_event_trial,
)
from helpers.labeled_events import make_payments, plan_payments, prepare_payments

from dygbench.config.plan import Trial
from dygbench.tasks.chunks import accumulate_loss
from dygbench.tasks.objective import StreamOutput
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.utils.tensor_trees import map_tensors


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepare_event_data(tmp_path_factory.mktemp("chunks"), make_random_events(events=70))


def compute_results(task):
    """Each batch's losses and gradients for two trials, then their validation predictions."""
    members = [TrialState(task, Trial(seed=seed, lr=0, weight_decay=0)) for seed in (0, 1)]
    stack, results = build_stacks(task, members)[0], []
    network = stack.network.eval()  # dropout would draw other masks
    state = task.initial_state(network)
    for batch in task.iter_batches("train"):
        stack.seed_rng(0)
        losses, state = task.compute_loss(network, batch, state)
        results += [
            losses,
            *torch.autograd.grad(losses.sum(), stack.parameters, materialize_grads=True),
        ]
        state = map_tensors(torch.Tensor.detach, state)
    with torch.no_grad():
        for batch in task.iter_batches("validation"):
            stack.seed_rng(0)
            predictions, state = task.predict(network, batch, state)
            results.append(predictions)
    return results


def assert_chunks_change_nothing(task):
    expected = compute_results(task)
    task.chunk_size = 7
    torch.testing.assert_close(compute_results(task), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("name", ["caw", "dyrep", "jodie", "streamgnn", "tgn"])
def test_chunks_change_no_link_result(data, name):
    assert_chunks_change_nothing(build_event_task(data, MODELS[name], dtype=torch.float64))


def test_chunks_change_no_classification_result(tmp_path):
    data = prepare_payments(make_payments(100), tmp_path)
    [dataset] = plan_payments(tmp_path).datasets
    assert_chunks_change_nothing(build_event_task(data, MODELS["tgn"], dataset, torch.float64))


@pytest.mark.parametrize(
    ("name", "num_nodes", "batch_size", "expected_rows"),
    [
        ("tpnet", 40, 1000, [500, 500]),
        ("graphmixer", 10_000, 1000, [1000]),
        ("graphmixer", 100_000, 4000, [2000, 2000]),
        ("graphmixer", 400, 4000, [4000]),
    ],
)
def test_equal_times_split_the_calls_of_a_plain_model(
    tmp_path, monkeypatch, name, num_nodes, batch_size, expected_rows
):
    source, target = np.random.default_rng(0).integers(num_nodes, size=(2, batch_size * 3 // 2))
    times = np.r_[np.zeros(batch_size, int), 1 + np.arange(batch_size // 2)]
    data = prepare_event_data(tmp_path, build_events(source, target, times))
    task = build_event_task(data, MODELS[name], neighbors=2, layers=1)
    calls, compute_logits = [], StreamOutput.compute_logits

    def record_call(output, queries):
        calls.append((len(queries.sources), output.past.count))
        return compute_logits(output, queries)

    monkeypatch.setattr(StreamOutput, "compute_logits", record_call)
    member = train_event_trial(task)
    expected = [(num_rows, 0) for num_rows in expected_rows] + [(16, batch_size)]
    assert calls[: len(expected)] == expected  # no chunk has the one before it in its past
    assert member.history.steps == len(task.loader.links.get_batch_range("train"))
    calls.clear()
    assert len(predict_event_split(task, member, "train")["positive"]) == batch_size * 21 // 20
    assert calls[: len(expected)] == expected


def test_accumulate_loss_differentiates_a_graph_outside_the_state():
    weight = torch.tensor([2.0, torch.nan], requires_grad=True)  # the second trial has diverged
    square = weight * weight
    losses = accumulate_loss(
        lambda chunk, state: chunk * square * state["x"], [1, 4], [weight], {"x": 3 * weight}
    )
    [gradient] = torch.autograd.grad(losses.sum(), weight)
    assert (losses[0].item(), gradient[0].item()) == (15 * 2**3, 45 * 2**2)
