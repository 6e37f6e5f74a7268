"""What the workflow itself costs: planning the paper's study, and starting a job.

python benchmarks/workflow.py
python benchmarks/workflow.py --scaling    # dry runs of 1,000 and 10,000 architectures
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

ROOT = Path(__file__).parent.parent
REPEATS = 3
PLAN = "results/studies/start/plan.json"
# No epoch is trained, so nearly all of a job's time is its start.
STUDY = {
    "name": "start",
    "datasets": ["bixi"],
    "models": ["tgcn"],
    "grids": {"tgcn": {"dim": 1, "lr": [0.1, 0.01], "weight_decay": 0}},
    "seeds": {"selection": 1, "assessment": 1},
    "training": {"max_epochs": 0},
}


def measure_command(directory: Path, *arguments: str) -> tuple[float, float]:
    """CPU and wall time of one call of dygbench."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "dygbench", *arguments]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return cpu, time.perf_counter() - started


def print_timing(title: str, directory: Path, *arguments: str, without: str = "no file") -> None:
    times = []
    for _ in range(REPEATS):
        for file in directory.glob(without):
            file.unlink()
        times.append(measure_command(directory, *arguments))
    cpu, wall = map(min, zip(*times, strict=True))
    print(f"{title:<42}{cpu:6.2f} s CPU {wall:6.2f} s wall", flush=True)


def print_scaling(directory: Path) -> None:
    seconds = []
    for count in (1000, 10_000):
        grid = {"dim": list(range(1, count + 1)), "lr": 0.1, "weight_decay": 0}
        (directory / "wide.yaml").write_text(yaml.safe_dump(STUDY | {"grids": {"tgcn": grid}}))
        seconds.append(measure_command(directory, "run", "wide.yaml", "--dry-run")[0])
        print(f"dry run of {count:>6,} architectures{seconds[-1]:8.2f} s CPU", flush=True)
    print(f"ratio {seconds[1] / seconds[0]:.1f}")


def print_timings(directory: Path) -> None:
    paper = yaml.safe_load((ROOT / "studies/paper.yaml").read_text()) | {"data_dir": "none"}
    (directory / "paper.yaml").write_text(yaml.safe_dump(paper))
    (directory / "start.yaml").write_text(yaml.safe_dump(STUDY))
    print_timing("dry run of the paper's study", directory, "run", "paper.yaml", "--dry-run")
    measure_command(directory, "run", "start.yaml", "--until", "select")
    train = ("train", PLAN, "bixi/tgcn/dim-1")
    print_timing("select", directory, "select", PLAN, "bixi/tgcn")
    print_timing("train, with its trials in the store", directory, *train)
    print_timing("train, no epoch", directory, *train, without="results/store/*/*/*")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scaling", action="store_true")
    benchmark = print_scaling if parser.parse_args().scaling else print_timings
    with tempfile.TemporaryDirectory() as name:
        benchmark(Path(name))
