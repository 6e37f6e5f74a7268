"""Runs a baseline: a model without an optimizer, which needs no torch."""

import time
from collections.abc import Mapping

import numpy as np

from dygbench.config.plan import FIRST_ASSESSMENT_SEED, Experiment, Trial
from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.evaluation.scoring import compute_selection_score
from dygbench.models.loading import load_model_class, preserve_import_path
from dygbench.training.recorder import TrialRecorder
from dygbench.training.storage import Artifacts
from dygbench.types import ModelConfig, Split


def predict_baseline(
    experiment: Experiment,
    model_config: ModelConfig,
    data: PreparedData,
    split: Split,
    weights: Mapping[str, Array] | None = None,
) -> dict[str, Array]:
    """A seeded baseline is refitted with the seed in `weights`, or the first assessment seed."""
    seed = weights["seed"].item() if weights else FIRST_ASSESSMENT_SEED
    [predictions] = _predict_splits(experiment, model_config, data, [split], seed)
    return predictions


def run_baseline(recorder: TrialRecorder, trial: Trial) -> None:
    start_time, experiment, data = time.process_time(), recorder.experiment, recorder.data
    splits: list[Split] = ["validation", "test"] if recorder.assess else ["validation"]
    predictions = _predict_splits(experiment, recorder.model_config, data, splits, trial.seed)
    validation = compute_selection_score(data, experiment.dataset.select_by, predictions[0])
    artifacts: Artifacts = {}
    if recorder.assess:
        weights = {"seed": np.array([trial.seed])} if experiment.model.seeded else {}
        artifacts = {"weights": weights, "predictions": predictions[1]}
    if recorder.keeps_validation:
        artifacts["validation"] = predictions[0]
    recorder.record_trial(
        trial,
        "converged",
        validation,
        artifacts,
        device="cpu",
        epochs=0,
        best_epoch=0,
        train_loss=[],
        validation_curve=[],
        cpu_seconds=time.process_time() - start_time,
        parameters=0,
    )


def _predict_splits(
    experiment: Experiment,
    model_config: ModelConfig,
    data: PreparedData,
    splits: list[Split],
    seed: int,
) -> list[dict[str, Array]]:
    with preserve_import_path():
        model_class = load_model_class(experiment.model)
        if not experiment.model.seeded:
            return [dict(model_class(**model_config).predict(data, split)) for split in splits]
        model = model_class(**model_config)
        model.fit(data, seed)
        return [dict(model.predict(data, split)) for split in splits]
