import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from dygbench.checks.leaks import find_leak
from dygbench.checks.sampling_noise import NUM_DIFFERENCES, has_nonzero_mean
from dygbench.config.models import resolve_model_class
from dygbench.config.plan import DatasetConfig, Experiment
from dygbench.training.runtime import derive_seed

COLUMN_LEAK, FUTURE_LEAK = "its column", "An earlier prediction changed"
NOISE_FUNCTIONS = {
    "dropout": lambda x: F.dropout(x, 0.1),
    "mask": lambda x: x * (torch.rand_like(x) > 0.3),
    # The order of the draws depends on the whole batch, so equal seeds give unequal noise.
    "misaligned": lambda x: x + 0.3 * torch.randn_like(x).roll(int(x.sum() * 99)),
}


def run_leak_check(model_class, kind, num_nodes=40, num_features=1, **settings):
    """The cause of the leak in a class in memory, or None."""
    task, metric = ("link", "auroc") if kind == "events" else ("node_regression", "mae")
    dataset = DatasetConfig(name="test", kind=kind, task=task, select_by=metric, **settings)
    experiment = Experiment(
        dataset=dataset, model=resolve_model_class(model_class, [kind]), grid={}
    )
    cause, files = find_leak(experiment, {}, {"num_nodes": num_nodes, "num_features": num_features})
    assert files == []
    return cause


def make_event_model(add_leak, add_noise=lambda x: x, num_nodes=None):
    class EventModel(nn.Module):
        def __init__(self, stream):
            super().__init__()
            assert num_nodes in (None, stream.nodes)
            self.scale = nn.Parameter(torch.ones(()))

        def forward(self, state, past, queries):
            log_degrees = past.degrees(queries.candidates).float().log1p()
            return self.scale * add_noise(add_leak(log_degrees, queries))

    return EventModel


def add_no_leak(x, queries):
    return x


def add_column_leak(x, queries):
    return x + 0.5 * (torch.arange(x.shape[1]) == 0)


def add_future_leak(x, queries):
    return x + queries.sources.flip(0)[:, None] % 2


LEAKS = [(add_no_leak, None), (add_column_leak, COLUMN_LEAK), (add_future_leak, FUTURE_LEAK)]


def assert_cause(cause, expected):
    assert cause is None if expected is None else expected in (cause or "")


@pytest.mark.parametrize("noise", NOISE_FUNCTIONS)
@pytest.mark.parametrize(("add_leak", "expected"), LEAKS)
def test_find_leak_separates_leaks_from_sampling_noise(add_leak, expected, noise):
    model_class = make_event_model(add_leak, NOISE_FUNCTIONS[noise])
    assert_cause(run_leak_check(model_class, "events"), expected)


def test_find_leak_detects_small_leak_under_strong_dropout():
    model_class = make_event_model(
        lambda x, queries: x + 0.01 * (torch.arange(x.shape[1]) == 0), lambda x: F.dropout(x, 0.8)
    )
    assert_cause(run_leak_check(model_class, "events"), COLUMN_LEAK)


@pytest.mark.parametrize("num_nodes", [3, 4])
@pytest.mark.parametrize(("add_leak", "expected"), LEAKS[:2])
def test_find_leak_supports_event_model_with_few_nodes(add_leak, expected, num_nodes):
    model_class = make_event_model(add_leak, num_nodes=num_nodes)
    assert_cause(run_leak_check(model_class, "events", num_nodes), expected)


class ReadsNextSample(nn.Module):
    def __init__(self, features, lags):
        super().__init__()
        self.linear = nn.Linear(lags * features, 4)

    def forward(self, x):
        h = self.linear(x.transpose(1, 2).flatten(2))
        return h + h.roll(-1, 0)


class ReadsNextSampleWithDropout(ReadsNextSample):
    def forward(self, x):
        return F.dropout(super().forward(x), 0.1)


class IsConstantAfterTraining(ReadsNextSample):
    def __init__(self, features, lags):
        super().__init__(features, lags)
        self.register_buffer("gate", torch.ones(()))

    def forward(self, x):
        if self.training:
            self.gate.zero_()
        return super().forward(x) * self.gate


class IsConstantForFirstSeed(ReadsNextSample):
    def __init__(self, features, lags):
        super().__init__(features, lags)
        self.register_buffer("gate", torch.tensor(float(torch.initial_seed() != derive_seed(0))))

    def forward(self, x):
        return super().forward(x) * self.gate


@pytest.mark.parametrize(
    ("model_class", "lags"),
    [
        (ReadsNextSampleWithDropout, 12),
        (ReadsNextSample, 168),
        (IsConstantAfterTraining, 2),
        (IsConstantForFirstSeed, 2),
    ],
)
def test_find_leak_detects_masked_leak_in_series_model(model_class, lags):
    assert_cause(run_leak_check(model_class, "series", lags=lags), FUTURE_LEAK)


def test_find_leak_warns_if_predictions_ignore_data(caplog):
    class Constant(ReadsNextSample):
        def forward(self, x):
            return super().forward(0 * x)

    assert run_leak_check(Constant, "series") is None
    assert "Constant is inconclusive" in caplog.text


@pytest.mark.parametrize("expected", [None, FUTURE_LEAK])
@pytest.mark.parametrize("study_horizon", [3, 12])
def test_find_leak_passes_horizon_and_clock_to_model(study_horizon, expected):
    class Forecaster(nn.Module):
        def __init__(self, features, horizon):
            super().__init__()
            assert (features, horizon) == (1 + 7, study_horizon)
            self.linear = nn.Linear(features, 4)

        def forward(self, x):
            assert (x[..., 1:].sum(dim=-1) == 1).all()  # the day of the week is one-hot
            return self.linear(x[:, -1]).roll(-1 if expected else 0, 0)

    settings = {"horizon": study_horizon, "clock": ("day_of_week",)}
    assert_cause(run_leak_check(Forecaster, "series", num_features=8, **settings), expected)


def test_find_leak_restores_global_generator():
    state = torch.get_rng_state()
    run_leak_check(ReadsNextSample, "series")
    assert torch.equal(torch.get_rng_state(), state)


def test_has_nonzero_mean_distinguishes_shift_from_noise():
    noise = np.random.default_rng(0).standard_normal((8, NUM_DIFFERENCES, 20, 10))
    assert not any(has_nonzero_mean(list(differences)) for differences in noise)
    assert all(has_nonzero_mean(list(differences + 0.1)) for differences in noise)
    zero_sum_shift = 0.5 * np.resize([1, -1], (20, 1))
    assert all(has_nonzero_mean(list(differences + zero_sum_shift)) for differences in noise)


def make_query_history_model(count_events):
    class QueryHistoryModel(nn.Module):
        query_history = True

        def __init__(self, stream):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(()))

        def forward(self, state, past, queries):
            points = queries.points
            counts = count_events(past, points)
            return self.scale * counts.float().log1p()[points.places[:, 1:]]

    return QueryHistoryModel


@pytest.mark.parametrize(
    ("count_events", "expected"),
    [
        (lambda past, points: past.degrees(points.nodes, points.before), None),
        # The first event at the query's own time.
        (lambda past, points: past.degrees(points.nodes, points.before + 1), "history: query"),
        (lambda past, points: past.degrees(points.nodes, points.before.max()), "history: query"),
    ],
)
def test_find_leak_covers_the_history_of_each_query(count_events, expected):
    assert_cause(run_leak_check(make_query_history_model(count_events), "events"), expected)
