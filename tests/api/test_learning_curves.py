"""Learning curves in TensorBoard's event files and in `Results`."""

import shutil
from contextlib import chdir, nullcontext

import pytest
from helpers.api_study import run_in_process
from helpers.projects import STUDY, Project
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from dygbench.api import Results
from dygbench.config.planning import build_plan
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.tensorboard_events import export_finished_curves
from dygbench.training import trainer
from dygbench.training.cohort import TrialCohort
from dygbench.training.runtime import emulate_gpu

CONTENT = STUDY | {
    "models": ["jodie"],
    "grids": STUDY["grids"] | {"jodie": {"dim": 2, "lr": [0.1, 1e-5], "weight_decay": 0}},
    "seeds": {"selection": 1, "assessment": 1},
    "training": {"max_epochs": 4, "patience": 5},  # the only rung is after epoch 1
    "protocol": {"batch_size": 300},
    "search": "halving",
    "tensorboard": True,
}


def read_curves(directory):
    """Every event, without the reader's removal of repeated steps."""
    curves = {}
    for path in sorted(directory.glob("results/tensorboard/tiny/calls/jodie/*/*/*/*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            if values := {value.tag: value.simple_value for value in event.summary.value}:
                point = [event.step, values["train/loss"], values["validation/auroc"]]
                curves.setdefault(path.parent, []).extend(point)
    return sorted(curves.values())


@pytest.mark.parametrize("engine", [nullcontext, emulate_gpu])
def test_event_files_equal_the_results_after_halving_and_resuming(tmp_path, monkeypatch, engine):
    Project(tmp_path).write_events("calls.csv", seed=0)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 1000)
    monkeypatch.setattr("dygbench.utils.throttle.MAX_INTERVAL_SECONDS", 0)
    run_epoch, live_curves = TrialCohort.run_epoch, []

    def interrupt_once(cohort):
        if cohort.members[0].epochs == 3 and not live_curves:  # two epochs after the checkpoint
            live_curves.extend(read_curves(tmp_path))
            raise KeyboardInterrupt
        run_epoch(cohort)

    monkeypatch.setattr(TrialCohort, "run_epoch", interrupt_once)
    with engine():
        with pytest.raises(KeyboardInterrupt):
            run_in_process(CONTENT, tmp_path)
        run_in_process(CONTENT, tmp_path)
    assert sorted(curve[::3] for curve in live_curves) == [[1], [1, 2, 3]]

    results = Results("tiny", tmp_path)
    frame = results.learning_curves("calls")
    trials = frame.groupby("trial")
    assert sorted(zip(trials.stage.first(), trials.size(), strict=True)) == [
        ("assessment", 4),
        ("selection", 1),
        ("selection", 4),
    ]
    assessed = frame.query("stage == 'assessment'")
    assert assessed.validation_score.max() == results.trained("calls", "jodie").validation_score
    columns = ["epoch", "train_loss", "validation_score"]
    expected = sorted(list(trial[columns].to_numpy("float32").flat) for _, trial in trials)
    assert read_curves(tmp_path) == expected
    assert results.learning_curves(model="edgebank").empty

    shutil.rmtree(tmp_path / "results/tensorboard")
    with chdir(tmp_path):
        export_finished_curves(JobGraph(build_plan(CONTENT, tmp_path)))
    assert read_curves(tmp_path) == expected

    # A run without the option has continued one trial, and has retrained another.
    current, continued, retrained = paths = sorted(tmp_path.glob("results/tensorboard/**/events.*"))
    continued.write_bytes(continued.read_bytes()[:-20])
    retrained.write_bytes(current.read_bytes())
    with chdir(tmp_path):
        export_finished_curves(JobGraph(build_plan(CONTENT, tmp_path)))
    assert [path.exists() for path in paths] == [True, False, False]
    assert read_curves(tmp_path) == expected


def test_tensorboard_option_changes_no_job_key(tmp_path):
    plans = (build_plan(CONTENT | {"tensorboard": each}, tmp_path) for each in (False, True))
    first, second = ([job.key for job in JobGraph(plan)] for plan in plans)
    assert first == second
