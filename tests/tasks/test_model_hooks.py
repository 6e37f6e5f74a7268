"""A model's own loss, head and pair score, and the `clock` argument."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import event_data, hook_models
from helpers import sequence_data as sequences
from torch import nn

from dygbench.checks import model_checks, run_checks
from dygbench.checks.model_under_test import ModelUnderTest
from dygbench.config.models import resolve_model_class
from dygbench.config.plan import Experiment, TrainingConfig, Trial
from dygbench.data.prepare import prepare_graph
from dygbench.errors import LeakError, ModelError
from dygbench.training.fitting import make_task
from dygbench.training.loops import measure_forward_seconds
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState

SERIES = sequences.make_series(steps=40, missing=0)
LINKS = sequences.make_sparse_links()
EVENTS = event_data.make_random_events()


def build_task(model_class, raw, model_config=(), **settings):
    if raw is EVENTS:
        dataset = event_data.build_event_dataset()
        dataset = dataset.model_copy(update={"training": TrainingConfig(max_epochs=2)})
    else:
        dataset = sequences.build_sequence_dataset(raw, **settings)
    experiment = Experiment(dataset=dataset, model=resolve_model_class(model_class), grid={})
    data = prepare_graph(raw, dataset)
    return make_task(data, experiment, dict(model_config), dtype=torch.float64)


def compute_first_loss(task):
    network = TrialState(task, sequences.TRIAL).network
    batch = next(iter(task.iter_batches("train")))
    return task.compute_loss(network, batch, None)[0], network, batch


@pytest.mark.parametrize(
    "model_class", [hook_models.Forecaster, hook_models.ForecasterWithHorizonAxis]
)
def test_own_head_gives_the_forecast_in_standardized_units(model_class):
    task = build_task(model_class, SERIES, lags=2, horizon=3)
    _, network, batch = compute_first_loss(task)
    assert [name for name, _ in network.named_parameters() if "module.linear" not in name] == []
    features = batch.segment_batches[0].features[:, 0].mT
    scaled = network.model.module.linear(features).unflatten(2, (3, 2)).permute(0, 2, 3, 1)
    scaler = task.objective.scaler
    expected = scaled.detach().numpy() * scaler.deviation + scaler.mean
    [actual] = task.predict(network, batch, None)[0]["prediction"].detach()
    np.testing.assert_allclose(actual, expected.ravel())


def test_undeclared_forecast_head_is_rejected():
    class Undeclared(nn.Module):
        kinds = ("series",)

        def __init__(self, features, horizon):
            super().__init__()
            self.linear = nn.Linear(features, 2 * horizon)

        def forward(self, x):
            return self.linear(x[:, -1])

    class Declared(Undeclared):
        has_head = False

    with pytest.raises(ModelError, match=r"returns 6 values per node.*`has_head = True`"):
        build_task(Undeclared, SERIES, horizon=3).build_model()
    assert list(build_task(Declared, SERIES, horizon=3).build_model().head.parameters())


def test_replacing_loss_is_the_mean_per_step():
    task = build_task(hook_models.SquaredErrorForecaster, SERIES, lags=1)
    loss, network, batch = compute_first_loss(task)
    [segment] = batch.segment_batches
    predictions = network.model.module.linear(segment.features[:, 0].mT)
    expected = nn.functional.mse_loss(predictions, segment.targets.values[:, 0].mT)
    torch.testing.assert_close(loss, len(batch.steps) * expected[None])


def test_auxiliary_loss_is_added_to_each_step():
    base_loss, *_ = compute_first_loss(build_task(hook_models.Forecaster, SERIES))
    loss, network, batch = compute_first_loss(build_task(hook_models.PenalizedForecaster, SERIES))
    penalty = 0.01 * network.model.module.linear.weight.square().sum()
    torch.testing.assert_close(loss, base_loss + len(batch.steps) * penalty)


def test_loss_receives_the_next_edges_and_only_in_training():
    received = []

    class Recording(hook_models.RowAutoencoder):
        def compute_loss(self, embeddings, next_edges):
            received.append(next_edges.T.tolist())
            return super().compute_loss(embeddings, next_edges)

    task = build_task(Recording, LINKS, epochs=1)
    [member] = sequences.train_sequence_trials(task)
    sequences.predict_sequence_split(task, member)
    measure_forward_seconds(task, build_stacks(task, [member]))
    actual = {
        (4 * window + step, source, target)
        for window, edges in enumerate(received)
        for step, source, target in edges
    }
    assert actual == {
        (step, LINKS.source[edge], LINKS.target[edge])
        for step in range(*task.data.metadata.parts["train"])
        for edge in range(*LINKS.offsets[step + 1 : step + 3])
    }


def test_own_pair_score_gives_the_test_logits():
    task = build_task(hook_models.RowAutoencoder, LINKS)
    member = TrialState(task, sequences.TRIAL)
    predictions = sequences.predict_sequence_split(task, member)
    items = task.data.metadata.task_spec.load_definition().list_items(task.data, "test")
    adjacency = torch.zeros(24, 130, 130, dtype=torch.float64)
    adjacency[np.repeat(np.arange(24), np.diff(LINKS.offsets)), LINKS.source, LINKS.target] = 1
    module = member.network.model.module
    rows = module.decode(module.encode(adjacency)).detach().numpy()
    for name, column in (("positive", "target"), ("historical", "historical_target")):
        expected = rows[items["period"], items["source"], items[column]]
        np.testing.assert_allclose(predictions[name], expected)


@pytest.mark.parametrize(
    ("model_class", "raw", "model_config"),
    [
        (hook_models.StackedBilinear, LINKS, {}),
        (hook_models.StackedForecaster, SERIES, {}),
        (hook_models.RankingJODIE, EVENTS, {"dim": 4}),
    ],
)
def test_stacked_trials_with_hooks_equal_single_trials(model_class, raw, model_config):
    task = build_task(model_class, raw, model_config)
    trials = [Trial(seed=seed, lr=0.01 * seed, weight_decay=0.0) for seed in (1, 2)]
    assert task.max_stack_size > 1
    for stacked in sequences.train_sequence_trials(task, trials):
        [single] = sequences.train_sequence_trials(task, [stacked.trial])
        torch.testing.assert_close(stacked.weights, single.weights)


def test_event_loss_receives_the_logits():
    task = build_task(hook_models.HingeDegreeScore, EVENTS)
    network = TrialState(task, sequences.TRIAL).network
    batch = list(task.iter_batches("train"))[3]
    logits = network.module(None, batch.past, batch.queries)
    expected = (1 - logits[:, 0]).relu().mean() + (1 + logits[:, 1]).relu().mean()
    torch.testing.assert_close(task.compute_loss(network, batch, None)[0], expected[None])


@pytest.mark.parametrize(
    ("attributes", "raw", "message"),
    [
        ({"compute_loss": lambda self, y: y}, SERIES, "asks for `y`.*task_loss"),
        ({"compute_loss": lambda self: 0}, SERIES, "must name at least one"),
        ({"compute_loss": lambda self, next_edges: 0}, SERIES, "asks for `next_edges`.*targets"),
        ({"compute_loss": lambda self, targets: targets}, SERIES, r"shape \(\) here, not \(4, 6"),
        ({"forward": lambda self, x: x[:, 0, :, :1]}, SERIES, "must return 2 values per node"),
        (
            {"__init__": lambda self: nn.Module.__init__(self), "forward": lambda self, x: x[:, 0]},
            LINKS,
            "define `score_pairs`",
        ),
    ],
)
def test_invalid_hook_gets_a_message(attributes, raw, message):
    with pytest.raises(ModelError, match=message):
        compute_first_loss(build_task(type("Invalid", (hook_models.Forecaster,), attributes), raw))


@pytest.mark.parametrize("is_dated", [False, True])
def test_clock_gives_the_time_slot_and_weekday(is_dated):
    received = {}

    class Recording(hook_models.Forecaster):
        def __init__(self, features, lags, outputs, clock, period):
            super().__init__(features, lags, outputs)
            received.update(clock=clock, period=period)

    hours = 6 * np.arange(40) * 3600 * 10**9
    raw = replace(SERIES, times=hours, dated=True) if is_dated else SERIES
    period = 28 if is_dated else 4
    task = build_task(Recording, raw, period=period, clock=("time_of_day", "day_of_week"))
    clock, x = received["clock"], torch.as_tensor(task.inputs.read_window(0, 39))[:, :, 0]
    assert (received["period"], clock.num_slots, clock.num_features) == (period, 4, 9)
    assert clock.get_time_slots(x).tolist() == [step % 4 for step in range(39)]
    assert clock.get_weekdays(x).tolist() == [step // 4 % 7 for step in range(39)]


def test_constructor_keeps_its_own_default_for_period():
    class OwnPeriod(hook_models.Forecaster):
        def __init__(self, features, lags, outputs, period=7):
            super().__init__(features, lags, outputs)
            self.period = period

    assert build_task(OwnPeriod, SERIES, period=4).build_model().model.module.period == 7


@pytest.mark.parametrize(
    "model_class",
    [
        hook_models.SquaredErrorForecaster,
        hook_models.Classifier,
        hook_models.RowAutoencoder,
        hook_models.StackedBilinear,
        hook_models.HingeDegreeScore,
    ],
)
def test_run_checks_accepts_models_with_hooks(model_class):
    results = run_checks(resolve_model_class(model_class), model_class.kinds[0])
    assert [result.message for result in results if result.status == "FAILED"] == []


@pytest.mark.parametrize(
    ("model_class", "cause"),
    [
        (hook_models.ScoresByPosition, "its column"),
        (hook_models.CountsScoredPairs, "steps or pairs of different times"),
    ],
)
def test_check_causality_detects_a_leak_in_the_pair_score(model_class, cause):
    with pytest.raises(LeakError, match=cause):
        model_checks.check_causality(ModelUnderTest(resolve_model_class(model_class), "snapshots"))
