"""CPU seconds of every model, task, protocol and command, through the CLI and the API.

    python benchmarks/end_to_end.py --data-dir data [--cases events_small] [--models tgn]

A case is a study of one data set, with every applicable model at the first point of its grid, one
seed and one epoch, so that the costs outside training are as visible as they can be. The script
prints each model's time as a job of `dygbench run` and in `dygbench.fit`, and then the time of the
other commands and API calls on the finished study. The jobs' times are elapsed seconds, so the
machine must be idle, with a core for each of --cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from end_to_end_cases import list_cases

import dygbench
from dygbench.api import Results
from dygbench.config.declaration import list_built_in_models
from dygbench.config.planning import build_plan
from studies import measure_total_cpu_seconds, read_job_manifests, run_study


def build_study(case, options, directory):
    entry = case.entry(directory) if callable(case.entry) else case.entry
    trained = [name for name, model in list_built_in_models().items() if not model.rule]
    study = {
        "name": "timed",
        "protocol": case.protocol,
        "data_dir": str(options.data_dir),
        "datasets": [{"name": "own", **entry}],
        "models": [*trained, "gradient_boosting"],
        "seeds": {"selection": 1, "assessment": 1},
        "training": {"max_epochs": 1},
    }
    experiments = [
        experiment
        for experiment in build_plan(study, directory).cells
        if experiment.model.name in study["models"]
        and experiment.model.name in (options.models or study["models"])
        and experiment.model.name in (case.models or study["models"])
    ]
    grids = {
        experiment.model.name: {name: values[0] for name, values in experiment.grid.items()}
        for experiment in experiments
    }
    return study | {"models": list(grids), "grids": grids}


def fit_model(study, model):
    options = {**study["datasets"][0], **study["grids"].get(model, {})}
    name = options.pop("name")
    data = options.pop("path", name)
    options |= {"protocol": study["protocol"], "data_dir": study["data_dir"]}
    dygbench.fit(model, data, max_epochs=1, **options)


def measure_models(study, jobs):
    """A row per model and baseline."""
    jobs = jobs[jobs["step"].isin(["train", "assess"])]
    table = jobs.groupby(jobs["job"].str.split("/").str[1].rename("model")).agg(
        jobs=("seconds", "sum"), peak_megabytes=("peak_megabytes", "max")
    )
    table["fit"] = [measure_total_cpu_seconds(fit_model, study, model) for model in table.index]
    return table


def run_command(directory, *arguments):
    command = [sys.executable, "-m", "dygbench", *arguments]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)


def measure_commands(study, directory):
    [entry], model = study["datasets"], study["models"][0]
    selection = ["study.yaml", "--dataset", entry["name"], "--model", model]
    commands = [
        ["run", "study.yaml"],
        ["status", "study.yaml"],
        ["report", "study.yaml"],
        ["predict", *selection, "--output", "predictions.csv"],
        ["debug", *selection, "--epochs", "1"],
        ["clean", "study.yaml"],
        ["check", model],
        ["list"],
        ["init", "project"],
    ]
    if "path" in entry:
        commands.append(["inspect", entry["path"], "--kind", entry["kind"]])
    calls = {command[0]: partial(run_command, directory, *command) for command in commands}
    open_results = partial(Results, study["name"], directory)
    calls |= {
        "dygbench.run": lambda: dygbench.run(directory / "study.yaml", directory=directory),
        "Results.scores": lambda: open_results().scores(),
        "Results.predictions": lambda: open_results().predictions(entry["name"], model),
        "Results.predict": lambda: open_results().predict(entry["name"], model),
    }
    return pd.Series({name: measure_total_cpu_seconds(call) for name, call in calls.items()})


def measure_case(name, case, options):
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        study, start_time = build_study(case, options, directory), time.perf_counter()
        if not study["models"]:
            return
        cpu_seconds = measure_total_cpu_seconds(run_study, study, directory, options.cores)
        elapsed = time.perf_counter() - start_time
        jobs = read_job_manifests(study, directory)
        models = measure_models(study, jobs)
        steps = jobs.groupby("step")["seconds"].sum()
        print(f"\n{name}: {len(jobs)} jobs, {cpu_seconds:.1f} CPU s, {elapsed:.1f} s elapsed")
        print(", ".join(f"{step} {seconds:.1f}" for step, seconds in steps.items()))
        print(pd.concat([models, models.sum().to_frame("sum").T]).round(1).to_string(), flush=True)
        if name in options.commands:
            times = measure_commands(study, directory)
            print(", ".join(f"{call} {seconds:.1f}" for call, seconds in times.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument(
        "--commands",
        nargs="*",
        default=["series_small", "series_large", "events_small", "events_large"],
        help="the cases on which the other commands are timed",
    )
    options = parser.parse_args()
    options.data_dir = options.data_dir.resolve()
    cases = list_cases(options.data_dir)
    for name in options.cases or cases:
        measure_case(name, cases[name], options)


if __name__ == "__main__":
    main()
