"""The sizes and hyperparameters that event models refuse, and what PINT's trials share."""

import pytest
import torch
from helpers.event_data import (
    MODELS,
    build_event_task,
    make_random_events,
    predict_event_split,
    prepare_event_data,
    train_event_trial,
)

from dygbench.config.plan import Trial
from dygbench.errors import ModelError
from dygbench.models.blocks.stream.walk_counts import MAX_NODES
from dygbench.training.loops import predict_split
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepare_event_data(tmp_path_factory.mktemp("limits"), make_random_events(events=120))


@pytest.mark.parametrize(
    ("name", "hyperparameter", "value"),
    [
        ("ctan", "epsilon", 0),
        ("ctan", "gamma", -0.1),
        ("dygformer", "patch_size", 0),
        ("neurtw", "solver_steps", 1.5),
        ("neurtw", "degree_bias", float("nan")),
        ("streamgnn", "time_scale", float("inf")),
    ],
)
def test_model_rejects_a_hyperparameter_out_of_range(data, name, hyperparameter, value):
    with pytest.raises(ModelError, match=f"`{hyperparameter}` must be .*, not {value}"):
        build_event_task(data, MODELS[name], **{hyperparameter: value})


def test_pint_rejects_too_many_nodes(tmp_path):
    raw = make_random_events()
    raw.node_ids.extend(f"isolated {index}" for index in range(MAX_NODES + 1 - len(raw.node_ids)))
    with pytest.raises(ModelError, match=r"at most 10,000 nodes, but the data has 10,001.*1\.2 GB"):
        build_event_task(prepare_event_data(tmp_path, raw), MODELS["pint"])


def test_pint_trials_share_one_table_of_walk_counts(data):
    task = build_event_task(data, MODELS["pint"])
    members = [TrialState(task, Trial(seed=0, lr=0.01, weight_decay=0)), train_event_trial(task)]
    expected = [predict_event_split(task, member, "validation")["positive"] for member in members]
    stacks = build_stacks(task, members)
    actual = [each["positive"] for each in predict_split(task, stacks, "validation", replay=True)]
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert len({stack.state.counts.table.data_ptr() for stack in stacks}) == 1 < len(stacks)


def test_pint_rejects_shared_counts_that_include_later_events(data):
    task = build_event_task(data, MODELS["pint"])
    model, pasts = task.build_model(), [task.get_past(index) for index in (1, 2)]
    model.update(model.update(model.initial_state(), pasts[0]), pasts[1])
    with pytest.raises(ModelError, match="shared walk counts include"):
        model.update(model.initial_state(), pasts[0])
