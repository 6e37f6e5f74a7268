"""Training options and ablations in a study: precedence, applicability and keys."""

import pytest

from dygbench.config.experiments import split_model_config
from dygbench.config.planning import build_plan
from dygbench.config.training_options import SchedulerConfig
from dygbench.errors import StudyError
from dygbench.store.cache_keys import compute_architecture_key
from dygbench.store.stored_plan import parse_plan, serialize_plan

SOURCE = """
from torch import nn

class Window(nn.Module):
    kinds = ("series", "snapshots")
    label = "Ours"
    grid = {"dim": [4], "lr": [0.1], "weight_decay": [0.0]}
    training_defaults = {"grad_clip": 1, "shuffle": True, "loss": "huber", "patience": 7}

    def __init__(self, features, dim, use_graph=True): ...
    def forward(self, x): ...

class OwnTemperature(Window):
    grid = {"temperature": [0.5]}

    def __init__(self, temperature, **arguments): ...
    def compute_loss(self, embeddings): ...
"""
SERIES = {"name": "sensors", "kind": "series", "path": "a.csv", "edges": "b.csv"}
EVENTS = {"name": "calls", "kind": "events", "path": "a.csv"}
WINDOW = {"name": "window", "class": "net.py:Window"}


@pytest.fixture
def plan_study(tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    return lambda **content: build_plan({"datasets": [SERIES], **content}, tmp_path)


def get_experiment(plan, name):
    return next(experiment for experiment in plan.cells if experiment.model.name == name)


def get_options(plan, name):
    return get_experiment(plan, name).dataset.training_options.get_overrides()


def list_keys(plan, name):
    experiment = get_experiment(plan, name)
    return [
        compute_architecture_key(experiment, model_config, "data", "cpu", assess=False)
        for model_config in experiment.list_model_configs()
    ]


@pytest.mark.parametrize("num_layers", range(6))
def test_more_specific_setting_takes_priority(plan_study, num_layers):
    study, dataset, model, dataset_model, grid = (
        {"grad_clip": 2 + index} if index < num_layers else {} for index in range(5)
    )
    entry = SERIES | {"training": dataset, "models": {"name": "window", "training": dataset_model}}
    plan = plan_study(
        datasets=[entry],
        models=[WINDOW | {"training": model}],
        training=study,
        grids={"window": grid},
    )
    experiment = get_experiment(plan, "window")
    hyperparameters, options = split_model_config(experiment, *experiment.list_model_configs())
    assert (hyperparameters, options.grad_clip) == ({"dim": 4}, 1 + num_layers)
    assert (options.shuffle, experiment.dataset.training.patience) == (True, 7)


def test_study_can_restore_the_defaults_that_a_class_changed(plan_study):
    training = {"grad_clip": None, "shuffle": False, "loss": "mae", "patience": 50}
    plan = plan_study(models=[WINDOW], training=training)
    assert get_experiment(plan, "window").dataset == plan.datasets[0]


def test_study_wide_option_applies_where_it_can(plan_study):
    training = {"shuffle": True, "num_negatives": 3, "loss": "mse", "temperature": 0.5}
    plan = plan_study(
        datasets=[SERIES, EVENTS], models=["stgcn", "dcrnn", "tgn"], training=training
    )
    assert get_options(plan, "stgcn") == {"shuffle": True, "loss": "mse"}
    assert get_options(plan, "dcrnn") == {"loss": "mse"}
    assert get_options(plan, "tgn") == {"num_negatives": 3}
    assert get_options(plan, "edgebank") == {}
    [note] = plan.notes
    assert note.startswith("training.temperature: no effect on any listed model")


@pytest.mark.parametrize(
    ("dataset", "model", "message"),
    [
        (
            SERIES,
            {"name": "dcrnn", "training": {"shuffle": True}},
            r"training.shuffle: dcrnn is not a window",
        ),
        (
            SERIES,
            {"name": "dcrnn", "grid": {"shuffle": [False, True]}},
            "grid.shuffle = True: dcrnn is not a window",
        ),
        (SERIES, {"name": "dcrnn", "training": {"loss": "bce"}}, "has the losses mae, mse, huber"),
        (
            SERIES,
            {"name": "last_value", "training": {"grad_clip": 1}},
            "not trained with an optimizer",
        ),
        (
            SERIES,
            {"name": "x", "class": "net.py:OwnTemperature", "training": {"loss": "mse"}},
            "replaces the task's loss",
        ),
        (
            EVENTS,
            {"name": "tgn", "training": {"temperature": 0.1}},
            "needs one of the losses softmax",
        ),
        (
            EVENTS | {"training": {"batch_size": 8}},
            "tgn",
            r"datasets\[0\].training.batch_size.*protocol.batch_size",
        ),
        (
            EVENTS
            | {"kind": "snapshots", "protocol": "published", "training": {"num_negatives": 2}},
            "gclstm",
            "fixes one negative",
        ),
        (
            EVENTS,
            {"name": "tgn", "training": {"num_negatives": 10**9}},
            "less than or equal to 1000",
        ),
        (
            EVENTS,
            {"name": "tgn", "training": {"grad_clip": 0}},
            "grad_clip: should be greater than 0",
        ),
        (EVENTS, {"name": "tgn", "training": {"gradclip": 1}}, "Did you mean `grad_clip`"),
        (EVENTS, {"name": "tgn", "training": {"scheduler": "cosin"}}, "Did you mean `cosine`"),
        (EVENTS, {"name": "tgn", "training": {"scheduler": "multi_step"}}, "needs `milestones`"),
        (
            EVENTS,
            {"name": "tgn", "grid": {"scheduler": {"name": "cosine", "gamma": 0.5}}},
            "but not `gamma`",
        ),
        (SERIES, WINDOW | {"grid": {"use_grahp": False}}, "Did you mean `use_graph`"),
    ],
)
def test_invalid_option_gets_a_message(plan_study, dataset, model, message):
    with pytest.raises(StudyError, match=message):
        plan_study(datasets=[dataset], models=[model])


def test_keys_change_with_options_that_apply_and_only_then(plan_study):
    def get_key(**training):
        return list_keys(plan_study(models=["stgcn"], training=training), "stgcn")[0]

    defaults = {"grad_clip": None, "scheduler": "none", "shuffle": False, "batch_size": 32}
    assert get_key() == get_key(**defaults, loss="mae", num_negatives=4, max_epochs=3)
    assert get_key(scheduler="plateau") == get_key(scheduler="plateau", max_epochs=3)
    fixed_length = {"name": "cosine", "epochs": 3}
    assert get_key(scheduler="cosine", max_epochs=3) == get_key(scheduler=fixed_length)
    variants = [
        {},
        {"grad_clip": 5},
        {"shuffle": True},
        {"batch_size": 8},
        {"loss": "mse"},
        {"scheduler": "cosine"},
        {"scheduler": "cosine", "max_epochs": 3},
    ]
    assert len({get_key(**training) for training in variants}) == len(variants)


def test_scheduler_axis_holds_the_length_of_a_cosine_schedule(plan_study, tmp_path):
    schedulers = ["none", "cosine", {"name": "multi_step", "milestones": [1, 5]}]
    model = WINDOW | {"grid": {"scheduler": schedulers}, "training": {"max_epochs": 9}}
    plan = parse_plan(serialize_plan(plan_study(models=[model]), tmp_path), tmp_path)
    experiment = get_experiment(plan, "window")
    assert experiment.grid["scheduler"] == [
        None,
        "cosine(epochs=9)",
        "multi_step(milestones=[1, 5])",
    ]
    assert [
        split_model_config(experiment, model_config)[1].scheduler
        for model_config in experiment.list_model_configs()
    ] == [None, SchedulerConfig(name="cosine", epochs=9), SchedulerConfig(**schedulers[2])]


def test_temperature_axis_multiplies_only_the_softmax_losses(plan_study):
    grid = {"loss": ["bce", "softmax"], "temperature": [0.1, 1], "dim": 4}
    plan = plan_study(datasets=[EVENTS], models=[{"name": "jodie", "grid": grid}])
    assert len(get_experiment(plan, "jodie").list_model_configs()) == 3


def test_constructor_keeps_an_argument_that_is_named_like_an_option(plan_study):
    plan = plan_study(models=[{"name": "own", "class": "net.py:OwnTemperature"}])
    assert split_model_config(get_experiment(plan, "own"), {"temperature": 0.5})[0] == {
        "temperature": 0.5
    }


def test_entries_share_a_class_with_their_own_labels_and_grids(plan_study):
    ablation = WINDOW | {"name": "ablated", "label": "No graph", "grid": {"use_graph": False}}
    built_in = {"name": "narrow", "class": "tgcn", "grid": {"dim": 2}}
    plan = plan_study(models=[WINDOW, ablation, "tgcn", built_in], grids={"tgcn": {"dim": [2, 4]}})
    labels = [experiment.model.label for experiment in plan.cells[:4]]
    assert labels == ["Ours", "No graph", "TGCN", "narrow"]
    [model_config] = get_experiment(plan, "ablated").list_model_configs()
    assert model_config["use_graph"] is False
    assert list_keys(plan, "ablated") != list_keys(plan, "window")
    assert list_keys(plan, "narrow") == list_keys(plan, "tgcn")[:1]
