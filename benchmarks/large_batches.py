"""Peak memory of event models on a date-only log, against the memory that their jobs request.

python benchmarks/large_batches.py [MODEL...]

Each model runs as an `assess` job: one epoch, validation and test, at its largest grid point.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from dygbench.config.declaration import list_built_in_models
from dygbench.config.planning import load_plan
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.resources import estimate_process_megabytes

DYGBENCH = [sys.executable, "-m", "dygbench"]
NUM_DAYS = 4


def write_events(path: Path, events_per_day: int, num_nodes: int) -> None:
    source, target = np.random.default_rng(0).integers(
        num_nodes, size=(2, NUM_DAYS * events_per_day)
    )
    dates = pd.date_range("2024-01-01", periods=NUM_DAYS).repeat(events_per_day)
    pd.DataFrame({"source": source, "target": target, "time": dates}).to_csv(path, index=False)


def build_study(models: list[str], num_seeds: int, has_ranking: bool) -> dict[str, object]:
    specs = list_built_in_models()
    grids = {
        name: {"lr": 1e-3, "weight_decay": 0}
        | {axis: max(values) for axis, values in specs[name].grid.items()}
        for name in models
    }
    return {
        "datasets": [
            {"name": "log", "kind": "events", "path": "log.csv", "split": [0.5, 0.75]},
        ],
        "protocol": {"base": "standard", "hard_negatives": has_ranking},
        "models": models,
        "grids": grids,
        "seeds": {"assessment": num_seeds},
        "training": {"max_epochs": 1},
    }


def measure_job(directory: Path, plan_path: Path, name: str) -> tuple[float, float]:
    """The peak resident memory in MB and the CPU seconds of an `assess` job."""
    command = [*DYGBENCH, "assess", str(plan_path), name]
    with (directory / "job.log").open("w") as log:
        process = subprocess.Popen(command, cwd=directory, stderr=log)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit((directory / "job.log").read_text())
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["caw", "dygformer", "neurtw", "pint", "tgn"])
    parser.add_argument("--events-per-day", type=int, default=10_000)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--ranking", action="store_true", help="also rank the test links (slow)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_events(directory / "log.csv", options.events_per_day, options.nodes)
        study = build_study(options.models, options.seeds, options.ranking)
        (directory / "study.yaml").write_text(yaml.safe_dump(study))
        command = [*DYGBENCH, "run", "study.yaml", "--until", "prepare"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        graph = JobGraph(load_plan(directory / "study.yaml"), directory)
        print(f"{'model':<12}{'peak MB':>10}{'estimate MB':>13}{'CPU s':>8}")
        for model in options.models:
            job = graph.jobs["assess", f"log/{model}"]
            peak, seconds = measure_job(directory, graph.paths.plan, job.name)
            estimate = estimate_process_megabytes(job, 1)
            print(f"{model:<12}{peak:10.0f}{estimate:13}{seconds:8.1f}", flush=True)


if __name__ == "__main__":
    main()
