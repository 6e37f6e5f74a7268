"""Studies with real prepared data and generated runs, so that a test can choose the results."""

import math

import numpy as np

from dygbench.config.planning import build_plan
from dygbench.data.containers import EventData, NodeRows, SeriesData, SnapshotData, counts_to_ptr
from dygbench.data.prepare import prepare_graph
from dygbench.data.scored_items import list_scored_items
from dygbench.evaluation import scoring
from dygbench.evaluation.metrics import is_higher_better
from dygbench.evaluation.records import AssessOutput, SelectedConfig, TrainOutput, TrialRecord
from dygbench.search.selection import select_best_config
from dygbench.store.paths import StudyPaths, slugify_name
from dygbench.store.trial_files import write_trial
from dygbench.utils.files import write_atomically

NUM_NODES = 24
EPOCH_RANGE = 20, 40  # from which a trial's epoch count is drawn
HOUR = 3600 * 10**9


def make_dataset_entry(name, kind, **settings):
    """A `datasets` entry of a study file, for data that is generated and never read."""
    graph = {"edges": "absent_edges.csv"} if kind == "series" else {}
    return {"name": name, "kind": kind, "path": "absent.csv", **graph, **settings}


def generate_study(root, content, noise=None, status=None, num_steps=200, official=True):
    """Write the job outputs of the study `content` under `root`, and return (plan, paths).

    `noise` maps a model to the standard deviation of its errors, and `status` to the status of its
    first assessed run.
    """
    plan = build_plan({"name": "study", **content}, root)
    paths, rng = StudyPaths(plan.name, root), np.random.default_rng(0)
    for dataset in plan.datasets:
        if dataset.fold in (None, 1):
            raw = generate_graph(dataset, num_steps, rng)
        data = prepare_graph(
            raw, dataset, paths.get_data_directory(dataset), {"raw.csv": "0" * 64}, official
        )
        for experiment in plan.list_experiments(dataset):
            name = experiment.model.name
            error_std = (noise or {}).get(name, 2.0 if experiment.model.baseline else 1.0)
            selection = _generate_search(experiment, paths, rng)
            runs = [
                _generate_run(experiment, selection, trial, data, paths, error_std, rng)
                for trial in experiment.list_assessment_trials(selection.lr, selection.weight_decay)
            ]
            if run_status := (status or {}).get(name):
                cleared = {"test": {}, "validation": None} if run_status == "diverged" else {}
                runs[0] = runs[0].model_copy(update={"status": run_status, **cleared})
            assessment = AssessOutput(selection=selection, runs=runs)
            write_atomically(paths.get_assessment_path(experiment), assessment.model_dump_json())
    return plan, paths


def generate_graph(dataset, num_steps, rng):
    num_edges = num_steps * 20
    source = rng.integers(0, NUM_NODES, num_edges).astype(np.int32)
    target = ((source + rng.integers(1, 6, num_edges)) % NUM_NODES).astype(np.int32)
    shared = {"node_ids": [f"n{index:04}" for index in range(NUM_NODES)], "dated": True}
    times = (440_000 + np.arange(num_steps)) * HOUR
    if dataset.kind == "events":
        times = times[0] + np.arange(num_edges) * HOUR
        features = np.zeros((num_edges, 0), np.float32)
        return EventData(source=source, target=target, times=times, features=features, **shared)
    ring = np.arange(NUM_NODES, dtype=np.int32)
    if dataset.kind == "series":
        values = rng.normal(20, 3, (num_steps, NUM_NODES, 1)).astype(np.float32)
        edges = {
            "source": ring,
            "target": np.roll(ring, 1),
            "weight": np.ones(NUM_NODES, np.float32),
        }
        return SeriesData(times=times, values=values, channels=["speed"], **edges, **shared)
    step, source, target = np.unique([np.arange(num_edges) // 20, source, target], axis=1)
    has_classes = dataset.task == "node_classification"
    labels = rng.integers(0, 2, num_steps * NUM_NODES).astype(
        np.int32 if has_classes else np.float32
    )
    rows = NodeRows(
        offsets=np.arange(num_steps + 1) * NUM_NODES, node=np.tile(ring, num_steps), values=labels
    )
    return SnapshotData(
        source=source.astype(np.int32),
        target=target.astype(np.int32),
        weight=np.ones(len(step), np.float32),
        offsets=counts_to_ptr(np.bincount(step)),
        times=times,
        labels=None if dataset.task == "link" else rows,
        classes=["licit", "illicit"] if has_classes else None,
        **shared,
    )


def _generate_search(experiment, paths, rng):
    """Each doubling of `dim` improves the validation score by 0.02."""
    if not experiment.needs_selection():
        return SelectedConfig(
            architecture=experiment.list_model_configs()[0],
            **experiment.list_optimizer_configs()[0],
        )
    sign, records = 1 if is_higher_better(experiment.dataset.select_by) else -1, []
    for path, [model_config] in paths.map_train_outputs(experiment).items():
        score = 0.7 + sign * 0.02 * math.log2(model_config.get("dim", 1))
        trials = [
            _generate_record(experiment, model_config, trial, score + rng.normal(0, 1e-4), rng)
            for trial in experiment.list_selection_trials()
        ]
        write_atomically(path, TrainOutput(trials=trials).model_dump_json())
        records += trials
    return select_best_config(experiment.dataset.select_by, records)


def _generate_run(experiment, selection, trial, data, paths, noise, rng):
    test_items = list_scored_items(data, "test")
    errors = rng.normal(0, noise, (3, len(test_items["target"])))
    if data.metadata.task == "node_regression":
        predictions = {"prediction": test_items["target"] + errors[0]}
    elif data.metadata.task == "node_classification":
        probability = 0.5 + np.arctan(2 * test_items["target"] - 1 + errors[0]) / np.pi
        predictions = {"prediction": np.stack([1 - probability, probability], axis=1)}
    else:
        predictions = {"positive": errors[0] + 1, "negative": errors[1] - 1}
        if "historical_target" in test_items:
            predictions |= {"historical": errors[2], "rank": 1 + np.abs(errors[0]).round()}
    record = _generate_record(experiment, selection.architecture, trial, 0.7, rng).model_copy(
        update={
            "test": scoring.compute_test_scores(data, predictions),
            "forward_seconds": None if experiment.model.rule else rng.uniform(0.2, 0.3),
        }
    )
    artifacts = {"predictions": predictions, "weights": {}}
    if data.metadata.task == "node_regression":
        targets = list_scored_items(data, "validation")["target"]
        validation_errors = np.random.default_rng(trial.seed).normal(0, noise, len(targets))
        artifacts["validation"] = {"prediction": targets + validation_errors}
    write_trial(paths.store, record, artifacts)
    return record


def _generate_record(experiment, architecture, trial, score, rng):
    epochs = 0 if experiment.model.rule else int(rng.integers(*EPOCH_RANGE))
    sign = 1 if is_higher_better(experiment.dataset.select_by) else -1
    curve = (score - sign * 0.2 * 0.8 ** np.arange(epochs)).tolist()
    return TrialRecord(
        key=f"{slugify_name(experiment.dataset.name)}-{slugify_name(experiment.model.name)}/{trial.seed}",
        architecture=architecture,
        trial=trial,
        status="converged",
        validation=score,
        epochs=epochs,
        best_epoch=epochs,
        train_loss=curve,
        validation_curve=curve,
        cpu_seconds=0.01 + epochs * 0.1,
        parameters=0 if experiment.model.rule else 1234,
        environment={"processor": "Some CPU"},
    )
