"""Peak memory of whole jobs on generated data of METR-LA's and Elliptic's size.

    python benchmarks/full_size.py --data-dir data

The graphs, and Elliptic's classes, are the real ones from --data-dir. One generated feature
determines Elliptic's label, so every model must learn it.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from reading import populate_served_directory, run_in_fresh_process

import studies

LIMIT_MEGABYTES = 2 * 10**9 / 2**20
LEARNING = {"dim": 16, "lr": 0.01, "weight_decay": 0.0001}
SYM = {"normalization": "sym"}
# The widest configurations of the paper's grids, each with its 30 trials.
COHORTS = {
    "name": "cohorts",
    "datasets": ["metr_la", "elliptic"],
    "models": ["gcrn_lstm", "lrgcn"],
    "grids": {"gcrn_lstm": {"dim": 8, "k": 3, **SYM}, "lrgcn": {"dim": 32, "bases": [None]}},
    "seeds": {"assessment": 1},
    "training": {"max_epochs": 1},
}
INFORMATIVE_FEATURE = {
    "name": "informative_feature",
    "datasets": ["elliptic"],
    "models": ["dyngesn", "evolvegcn_h", "evolvegcn_o", "gclstm", "lrgcn"],
    "grids": {
        # Untrained weights mix the 165 features, so a narrower reservoir loses the informative one.
        "dyngesn": LEARNING | {"dim": 192, "sigma": 0.1, "leakage": 0.9},
        "evolvegcn_h": LEARNING | SYM,
        "evolvegcn_o": LEARNING | SYM,
        "gclstm": LEARNING | SYM | {"k": 2},
        "lrgcn": LEARNING | {"bases": [None]},
    },
    "seeds": {"assessment": 3},
    "training": {"max_epochs": 30, "patience": 10},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--cores", type=int, default=2)
    options, peak = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        study_directory = Path(temporary_directory)
        for name in COHORTS["datasets"]:
            (data_directory := study_directory / "data" / name).mkdir(parents=True)
            run_in_fresh_process(
                populate_served_directory, name, options.data_dir.resolve() / name, data_directory
            )
        for study in (INFORMATIVE_FEATURE, COHORTS):
            scores = pd.read_csv(
                studies.run_study(study, study_directory, options.cores) / "results.csv"
            )
            if study is INFORMATIVE_FEATURE:
                print(scores.query("metric == 'balanced_accuracy'").to_string(index=False))
            jobs = studies.read_job_manifests(study, study_directory)
            print(jobs.nlargest(8, "peak_megabytes").to_string(index=False), flush=True)
            peak = max(peak, jobs["peak_megabytes"].max())
    return int(peak >= LIMIT_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
