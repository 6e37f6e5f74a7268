"""Runs a study with `dygbench run` on the CPU and on a GPU, and compares the test scores.

    python benchmarks/gpu_study.py [--study config.yaml] [--cpu-report reports/default]

Both runs start at once and share the cores, unless --cpu-report names a finished CPU run's report.
A model agrees if the means of the selection metric differ by no more than the sum of the two
standard deviations over the seeds. The exit status is 1 if a model disagrees or has no score.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import yaml

import studies
from dygbench.config.planning import build_plan

ROUNDING_TOLERANCE = 1e-6  # baselines have no standard deviation
GPU_RUN_CORES = 4


def run_on_device(study, device, directory, num_cores):
    """The report's directory."""
    directory.mkdir(parents=True, exist_ok=True)
    start_time = time.perf_counter()
    report_directory = studies.run_study(study | {"device": device}, directory, num_cores)
    seconds = time.perf_counter() - start_time
    print(f"{device}: {seconds:.0f} s with --cores {num_cores}", flush=True)
    return report_directory


def compare_reports(plan, cpu_report, gpu_report):
    """Print a row per experiment of `plan`, and return the number of those that disagree."""
    expected = pd.MultiIndex.from_tuples(
        [(each.dataset.name, each.model.name, each.dataset.select_by) for each in plan.cells]
    )
    cpu, gpu = (
        pd.read_csv(report / "results.csv", index_col=["dataset", "model", "metric"])
        .reindex(expected)
        .fillna({"std": 0})
        for report in (cpu_report, gpu_report)
    )
    difference = gpu["mean"] - cpu["mean"]
    agrees = difference.abs() <= cpu["std"] + gpu["std"] + ROUNDING_TOLERANCE
    print("\n| Data | Model | Metric | CPU | GPU | Difference | Within the spread |")
    print("|---" * 7 + "|")
    for key in expected:
        scores = [f"{side['mean'][key]:.4f} ± {side['std'][key]:.4f}" for side in (cpu, gpu)]
        cells = [*key, *scores, f"{difference[key]:+.4f}", "yes" if agrees[key] else "NO"]
        print(f"| {' | '.join(cells)} |")
    print(f"\n{agrees.sum()} of {len(agrees)} agree.")
    return int((~agrees).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--study",
        type=Path,
        default=Path(__file__).parents[1] / "config.yaml",
        help="a study whose paths, if any, are absolute",
    )
    parser.add_argument("--cpu-report", type=Path, help="a directory that holds results.csv")
    parser.add_argument("--output-directory", type=Path, help="keeps the runs' results and logs")
    parser.add_argument("--cores", type=int, default=os.cpu_count(), help="for both runs together")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    if options.cpu_report and not (options.cpu_report / "results.csv").is_file():
        parser.error(f"--cpu-report: {options.cpu_report} holds no results.csv")
    study = yaml.safe_load(options.study.read_text())
    plan = build_plan(study, options.study.parent)
    study["name"] = plan.name
    with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor() as pool:
        directory = options.output_directory or Path(temporary_directory)
        gpu_cores, cpu_run = options.cores, None
        if options.cpu_report is None:
            gpu_cores = max(1, min(GPU_RUN_CORES, options.cores // 2))
            cpu_cores = max(1, options.cores - gpu_cores)
            cpu_run = pool.submit(run_on_device, study, "cpu", directory / "cpu", cpu_cores)
        gpu_report = run_on_device(study, options.device, directory / "gpu", gpu_cores)
        cpu_report = cpu_run.result() if cpu_run else options.cpu_report
        return int(compare_reports(plan, cpu_report, gpu_report) > 0)


if __name__ == "__main__":
    sys.exit(main())
