"""Successive halving against the full grid: CPU time and the selected model's test score.

python benchmarks/halving.py --data-dir data [--experiments bixi/tgcn]
"""

import argparse
import os
import tempfile
from pathlib import Path

import pandas as pd

import studies

EXPERIMENTS = ("twitter_tennis/evolvegcn_h", "fb_covid19/evolvegcn_o", "bixi/tgcn")


def run_search(dataset, model, method, arguments):
    """The CPU seconds of the trials and of the whole command, and the test score.

    It runs in a new directory, so that no stored trial is reused.
    """
    study = {"name": method, "search": method, "protocol": "published"}
    study |= {
        "datasets": [dataset],
        "models": [model],
        "data_dir": str(arguments.data_dir.resolve()),
    }
    with tempfile.TemporaryDirectory() as directory:
        total_seconds = studies.measure_total_cpu_seconds(
            studies.run_study, study, Path(directory), arguments.cores
        )
        report = Path(directory, "reports", method)
        trials, scores = (
            pd.read_csv(report / f"{name}.csv").query(f"model == '{model}'")
            for name in ("trials", "results")
        )
    score = scores.iloc[0]  # the selection metric comes first
    return trials["cpu_seconds"].sum(), total_seconds, f"{score['mean']:.4f} ± {score['std']:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--experiments", nargs="+", default=EXPERIMENTS)
    parser.add_argument("--methods", nargs="+", default=["grid", "halving"])
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    print("| Experiment | Search | Trials (CPU s) | `dygbench run` (CPU s) | Test score |")
    print("|---" * 5 + "|")
    for experiment in arguments.experiments:
        for method in arguments.methods:
            trial_seconds, total_seconds, score = run_search(
                *experiment.split("/"), method, arguments
            )
            cells = experiment, method, f"{trial_seconds:.0f}", f"{total_seconds:.0f}", score
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
