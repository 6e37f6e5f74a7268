"""`debug`: one trial in the foreground, outside the store, with a plain traceback."""

import tempfile
from pathlib import Path

from dygbench.cli.project import get_prepared_directory, open_study
from dygbench.config.grids import resolve_grid
from dygbench.config.plan import Experiment, TrainingConfig, Trial
from dygbench.config.validation import make_unknown_name_error, validate_settings
from dygbench.config.yaml_loader import read_overrides
from dygbench.pipeline.jobs import JobGraph
from dygbench.training.trials import train_trials


def debug_trial(
    study: Path | None,
    directory: Path,
    config: list[str],
    dataset: str,
    model: str,
    seed: int,
    epochs: int | None,
    assess: bool,
    assignments: list[str],
) -> None:
    job_graph = open_study(study, directory, config)
    experiment = _narrow_experiment(
        _find_experiment(job_graph, dataset, model), assignments, epochs
    )
    model_config, optimizer_config = (
        experiment.list_model_configs()[0],
        experiment.list_optimizer_configs()[0],
    )
    trial = Trial.model_validate({"seed": seed, **optimizer_config})
    print(f"{model} on {dataset}: {model_config | optimizer_config}, seed {seed}", flush=True)
    with tempfile.TemporaryDirectory() as temporary_path:
        data = get_prepared_directory(
            job_graph, experiment.dataset, Path(temporary_path) / "data", fetch=True
        )
        store = Path(temporary_path) / "store"
        [record] = train_trials(
            experiment, model_config, [trial], data, store, job_graph.plan.device, assess
        )
    print(f"{record.status} after {record.epochs} epochs; the best was {record.best_epoch}")
    print(
        "Final scores, from that epoch's weights. A model's state is rebuilt with them, so the "
        "validation score can differ from the one logged during training."
    )
    print(f"validation {experiment.dataset.select_by}: {record.validation}")
    for metric, score in record.test.items():
        print(f"test {metric}: {score}")


def _find_experiment(job_graph: JobGraph, dataset: str, model: str) -> Experiment:
    datasets = {each.name: each for each in job_graph.plan.datasets}
    if dataset not in datasets:
        raise make_unknown_name_error("--dataset", "data set", dataset, datasets)
    experiments = {
        experiment.model.name: experiment
        for experiment in job_graph.plan.list_experiments(datasets[dataset])
    }
    if model not in experiments:
        raise make_unknown_name_error("--model", f"model on {dataset}", model, experiments)
    return experiments[model]


def _narrow_experiment(
    experiment: Experiment, assignments: list[str], epochs: int | None
) -> Experiment:
    chosen = {name: [value] for name, value in read_overrides(assignments).items()}
    grid = resolve_grid(
        experiment.model, experiment.dataset, {"grids": experiment.grid, "--set": chosen}
    )
    limit = {} if epochs is None else {"max_epochs": epochs}
    training = validate_settings(TrainingConfig, dict(experiment.dataset.training) | limit)
    dataset = experiment.dataset.model_copy(update={"training": training})
    return experiment.model_copy(update={"grid": grid, "dataset": dataset})
