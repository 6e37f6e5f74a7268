"""Small cases on which the GPU engine is compared with the CPU's."""

import numpy as np
import torch
from helpers import event_data, sequence_data
from helpers.model_cases import EXAMPLES, resolve_example

from dygbench.config.declaration import list_built_in_models
from dygbench.config.experiments import resolve_experiment
from dygbench.config.plan import TrainingConfig, Trial
from dygbench.data.prepare import prepare_graph
from dygbench.models.blocks.dropout import Dropout
from dygbench.models.blocks.stream import attention
from dygbench.training.cohort import TrialCohort
from dygbench.training.fitting import make_task
from dygbench.training.runtime import configure_runtime
from dygbench.training.trial_state import TrialState

TRIALS = [
    Trial(seed=0, lr=0.01, weight_decay=0.1),
    Trial(seed=0, lr=0.003, weight_decay=0.001),
    Trial(seed=1, lr=0.01, weight_decay=0.001),
]
# Each takes another path through the engine: its kind, its task and its data.
DATA = {
    "series": ("series", "node_regression", lambda: sequence_data.make_series(steps=20)),
    "labels": (
        "snapshots",
        "node_regression",
        lambda: sequence_data.make_labeled_snapshots(steps=14),
    ),
    "classes": (
        "snapshots",
        "node_classification",
        lambda: sequence_data.make_labeled_snapshots(3, presence=0.7),
    ),
    "sparse_links": ("snapshots", "link", lambda: sequence_data.make_sparse_links(steps=14)),
    "featured_links": ("snapshots", "link", sequence_data.make_featured_links),
    "events": ("events", "link", lambda: event_data.make_random_events(events=120, span=60)),
    "bare_events": (
        "events",
        "link",
        lambda: event_data.make_random_events(events=120, features=0, bipartite=True),
    ),
}
MODELS = {name: spec for name, spec in list_built_in_models().items() if not spec.rule}
MODELS |= {f"{kind}_example": resolve_example(kind) for kind in EXAMPLES}
EAGER_MODELS = ("ctdne", "dyngem", "evolve2vec")  # the `refit` stage has no static batches


def list_data_names(spec):
    return [
        name for name, (kind, task, _) in DATA.items() if kind in spec.kinds and task in spec.tasks
    ]


def prepare_case(model, data, directory=None, protocol="standard", raw=None, epochs=2, **training):
    """The arguments of `make_task`. `model` is a name in `MODELS`, or a `ModelSpec`."""
    kind, _, make = DATA[data]
    raw, spec = raw or make(), MODELS[model] if isinstance(model, str) else model
    dataset = (
        event_data.build_event_dataset(protocol)
        if kind == "events"
        else sequence_data.build_sequence_dataset(raw, protocol)
    )
    dataset = dataset.model_copy(update={"training": TrainingConfig(max_epochs=epochs, **training)})
    experiment = resolve_experiment(spec, dataset, {}, {}).experiment  # with the class's options
    experiment = experiment.model_copy(update={"dataset": dataset})
    model_config = sequence_data.ARCHITECTURES.get(spec.name) or event_data.get_small_config(spec)
    return prepare_graph(raw, dataset, directory and directory / "data"), experiment, model_config


def train_cohort(case, device="cpu", trials=TRIALS, dtype=torch.float64):
    with configure_runtime(device):
        task = make_task(*case, device, dtype)
        cohort = TrialCohort(task, [TrialState(task, trial) for trial in trials])
        while cohort.list_running():
            cohort.run_epoch()
    return cohort


def collect_results(cohort):
    """The first moment is a weighted sum of all gradients."""
    members = cohort.members
    return {
        "losses": np.array([member.history.train_loss for member in members]),
        "scores": np.array([member.history.validation for member in members]),
        "gradients": np.array([member.exp_avg.tolist() for member in members]),
        "weights": np.array([member.weights.tolist() for member in members]),
    }


def assert_same_results(actual, expected, score_tolerance=1e-6):
    """Rounding can break a tie between logits, which changes a ranking metric."""
    actual, expected = collect_results(actual), collect_results(expected)
    assert np.abs(expected["gradients"]).max() > 1e-5
    for name, values in expected.items():
        tolerance = {"scores": score_tolerance, "weights": 1e-6}.get(name, 1e-8)
        np.testing.assert_allclose(actual[name], values, 1e-6, tolerance, err_msg=name)


def disable_randomness(monkeypatch):
    """The engines draw other random numbers, so both get no dropout and constant draws."""

    def make_constant(*size, **options):
        return torch.empty(*size, **options).fill_(0.5)

    monkeypatch.setattr(attention, "DROPOUT", 0.0)
    monkeypatch.setattr(Dropout, "forward", lambda self, x: x)
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda self, x: x)
    monkeypatch.setattr(torch, "rand", make_constant)
