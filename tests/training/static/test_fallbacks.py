"""What the GPU engine does with plain modules that allow all, some or none of it."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import capture_models, static_cases
from helpers.static_cases import TRIALS, prepare_case, train_cohort

from dygbench.checks.capture import SlowOnGPU, check_capture
from dygbench.checks.model_under_test import ModelUnderTest
from dygbench.config.models import resolve_user_model
from dygbench.errors import ModelError
from dygbench.training.engine import EagerEngine
from dygbench.training.runtime import emulate_gpu
from dygbench.training.static import runner
from dygbench.training.static.engine import StaticEngine

DATA = {"series": "series", "snapshots": "labels", "events": "events"}
PATH = Path(capture_models.__file__)


def resolve_model(name):
    return resolve_user_model("test", name.lower(), f"{PATH.name}:{name}", PATH.parent)


def prepare_model_case(name):
    spec = resolve_model(name)
    return prepare_case(spec, DATA[spec.kinds[0]])


def train_both_ways(name):
    case = prepare_model_case(name)
    expected = train_cohort(case)
    with emulate_gpu():
        actual = train_cohort(case)
    static_cases.assert_same_results(actual, expected)
    return actual


@pytest.mark.parametrize(
    "name", ["PyGLayers", "NormalizesBatches", "AccumulatesLatest", "AddsPenalty"]
)
def test_module_is_stacked_and_captured(name, caplog, replays):
    cohort = train_both_ways(name)
    assert not caplog.messages
    assert [member.slot.stack_size for member in cohort.members] == [len(TRIALS)] * len(TRIALS)
    assert len(replays) > len(set(replays))


@pytest.mark.parametrize(
    ("name", "message", "engine_class", "is_stacked"),
    [
        ("ReadsInput", r"not captured: .*host wait.*`scale = 2.0 if", StaticEngine, True),
        ("CopiesInputToHost", r"not captured: it copies .*numpy\(\)", StaticEngine, True),
        ("MasksInput", r"not captured: .*Boolean mask.*x\[x > 0\]", StaticEngine, True),
        ("CountsSteps", r"not captured: its state holds a changing int", StaticEngine, True),
        ("SynchronizesLate", r"a step of .* is not captured: .*\.item\(\)", StaticEngine, True),
        ("WritesIntoConstant", r"not stacked: .*`output \+= h`", StaticEngine, False),
        ("KeepsRandomAttribute", r"not stacked: `vmap` changes its loss", StaticEngine, False),
        ("ReadsActivation", r"not stacked: .*item\(\) > 0.*not captured", EagerEngine, False),
        ("DrawsIntegers", r"not captured: .*global generator.*randint", EagerEngine, False),
        ("CentersRows", r"padding a batch changes its loss", EagerEngine, False),
    ],
)
def test_fallback_names_its_cause_and_gives_the_same_results(
    name, message, engine_class, is_stacked, caplog
):
    cohort = train_both_ways(name)
    assert re.search(message, " ".join(caplog.messages)), caplog.messages
    assert type(cohort.engine) is engine_class
    with emulate_gpu():
        scores = [cohort.engine.compute_validation_score(member) for member in cohort.members]
    eager_engine = EagerEngine(cohort.task)
    np.testing.assert_allclose(
        scores, [*map(eager_engine.compute_validation_score, cohort.members)]
    )
    slot = cohort.members[0].slot
    assert bool(slot and slot.stack_size > 1) == is_stacked


def test_host_value_is_not_frozen_into_a_graph(caplog, monkeypatch):
    """Even if the probe is skipped, a replay is compared with the eager step."""
    from dygbench.training.static import engine, probe

    def trust_model(task, is_trusted):
        return probe.EngineSupport(probe.WindowSource(task))

    monkeypatch.setattr(engine, "probe_task", trust_model)
    with emulate_gpu():
        train_cohort(prepare_model_case("DrawsOnHost"))
    [message] = caplog.messages
    assert "a replay differs from the eager step" in message


def test_steps_beyond_the_graph_limit_run_eagerly(monkeypatch, replays):
    monkeypatch.setattr(runner, "MAX_GRAPHS", 1)
    train_both_ways("NormalizesBatches")
    assert len(set(replays)) == 2  # one in the probe, and one in training


def test_random_draws_of_a_trial_ignore_the_other_trials():
    case = prepare_model_case("DropsOut")
    with emulate_gpu():
        together = static_cases.collect_results(train_cohort(case))
        alone = static_cases.collect_results(train_cohort(case, trials=TRIALS[-1:]))
    np.testing.assert_allclose(together["weights"][-1], alone["weights"][0], 1e-9, 1e-9)


def test_reading_a_future_event_in_a_replay_is_an_error():
    with emulate_gpu(), pytest.raises(ModelError, match="requested an event that is in the future"):
        train_cohort(prepare_model_case("ReadsFutureLate"))


def test_check_names_the_line_that_prevents_capture():
    line_number = PATH.read_text().partition("scale = 2.0 if")[0].count("\n") + 1
    with pytest.raises(SlowOnGPU, match=f"capture_models.py, line {line_number}: `scale = "):
        check_capture(ModelUnderTest(resolve_model("ReadsInput"), "series"))
