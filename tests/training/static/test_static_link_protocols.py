"""The GPU engine, emulated on the CPU, under the protocols `dyglib` and `tgb`."""

import pytest
from helpers import event_data, static_cases
from helpers.static_cases import train_cohort

from dygbench.config.plan import Experiment, TrainingConfig
from dygbench.data.prepare import prepare_graph
from dygbench.training.engine import EagerEngine
from dygbench.training.runtime import emulate_gpu
from dygbench.training.static.engine import StaticEngine


def prepare_case(model, protocol, select_by, **settings):
    dataset = event_data.build_event_dataset(protocol, **settings)
    update = {"select_by": select_by, "training": TrainingConfig(max_epochs=2)}
    dataset, spec = dataset.model_copy(update=update), event_data.MODELS[model]
    data = prepare_graph(event_data.make_random_events(events=120, span=60), dataset)
    return data, Experiment(dataset=dataset, model=spec, grid={}), event_data.get_small_config(spec)


@pytest.mark.parametrize(
    ("model", "protocol", "select_by"),
    [
        ("tgn", "dyglib", "ap"),
        ("jodie", "dyglib", "auroc"),
        *((model, "dyglib", "ap") for model in ("caw", "dygformer", "graphmixer", "tpnet")),
        ("tgn", "tgb", "mrr"),
        ("jodie", "standard", "mrr"),
    ],
)
def test_recorded_steps_match_the_cpu(model, protocol, select_by, monkeypatch, caplog, replays):
    static_cases.disable_randomness(monkeypatch)
    case = prepare_case(model, protocol, select_by)
    expected = train_cohort(case, trials=static_cases.TRIALS[1:])
    with emulate_gpu():
        actual = train_cohort(case, trials=static_cases.TRIALS[1:])
    assert isinstance(actual.engine, StaticEngine)
    assert not caplog.messages
    assert len(replays) > len(set(replays)) > 0
    static_cases.assert_same_results(actual, expected)
    for first, second in zip(actual.members, expected.members, strict=True):
        assert first.history.secondary == pytest.approx(second.history.secondary)


def test_ranked_validation_without_a_replay_falls_back_to_the_eager_engine(caplog):
    case = prepare_case("jodie", "tgb", "mrr", replay_memory=False)
    with emulate_gpu():
        cohort = train_cohort(case, trials=static_cases.TRIALS[:1])
    assert isinstance(cohort.engine, EagerEngine)
    assert "`select_by: mrr` cannot continue from training's state" in caplog.text


def test_snapshots_are_selected_by_mrr_on_both_engines(monkeypatch):
    static_cases.disable_randomness(monkeypatch)
    _, experiment, model_config = static_cases.prepare_case("gclstm", "sparse_links")
    dataset = experiment.dataset.model_copy(update={"select_by": "mrr"})
    data = prepare_graph(static_cases.DATA["sparse_links"][2](), dataset)
    case = data, experiment.model_copy(update={"dataset": dataset}), model_config
    expected = train_cohort(case, trials=static_cases.TRIALS[:1])
    with emulate_gpu():
        actual = train_cohort(case, trials=static_cases.TRIALS[:1])
    static_cases.assert_same_results(actual, expected, score_tolerance=0.02)
    [member] = expected.members
    ranks = event_data.predict_event_split(expected.task, member, "validation")["rank"]
    replayed = expected.engine.compute_validation_score(member)
    assert len(member.history.validation) == 2
    assert replayed == pytest.approx((1 / ranks).mean())
