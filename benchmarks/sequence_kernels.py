"""One epoch of a series or snapshot model with each low-level technique enabled and disabled.

    python benchmarks/sequence_kernels.py --data-dir data

Each technique is timed on a model and a data set that depend on it. Times are CPU seconds per
trial, and the two variants alternate in one process.
"""

import argparse
import os
import tempfile
import time
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from harness import build_cohorts, measure_mean_seconds, prepare_experiments


class KernelCase(NamedTuple):
    technique: str
    target: str  # the attribute of `dygbench` that `replacement` overrides to disable it
    replacement: object
    dataset: str
    model: str
    model_config: dict
    num_trials: int
    protocol: str = "published"


def select_definition(module):
    return f"{module}.has_fused_kernel", lambda reference: False


GCRN = {"dim": 8, "k": 3, "normalization": "none"}
GCLSTM = {"dim": 32, "k": 2, "normalization": "none"}
CASES = [
    KernelCase(
        "GRU scan", *select_definition("models.blocks.cells"), "montevideo", "tgcn", {"dim": 8}, 5
    ),
    KernelCase(
        "LSTM scan",
        *select_definition("models.blocks.cells"),
        "twitter_tennis",
        "gclstm",
        GCLSTM,
        1,
    ),
    KernelCase(
        "Window propagation",
        *select_definition("models.blocks.filters"),
        "los_loop",
        "tgcn",
        {"dim": 8},
        5,
        "standard",
    ),
    KernelCase(
        "Propagation on the nodes with edges",
        "loaders.graph_window._MAX_SELECTED_FRACTION",
        0,
        "bitcoin_alpha",
        "lrgcn",
        {"dim": 32, "bases": 10},
        1,
    ),
    KernelCase(
        "Transpose by channel shuffle",
        "ops.propagation._transpose_matrix",
        lambda matrix: matrix.T.contiguous(),
        "montevideo",
        "gcrn_gru",
        GCRN,
        5,
    ),
    KernelCase(
        "Dropout mask by NumPy",
        *select_definition("models.blocks.dropout"),
        "twitter_tennis",
        "mpnn_lstm",
        {"dim": 16, "dropout": 0.1},
        1,
    ),
    KernelCase(
        "MLP in chunks",
        *select_definition("models.blocks.mlp"),
        "twitter_tennis",
        "evolvegcn_o",
        {"dim": 32, "normalization": "none"},
        5,
        "standard",
    ),
    KernelCase(
        "Pair layer",
        *select_definition("models.blocks.heads"),
        "as_733",
        "dyngesn",
        {"dim": 32, "sigma": 0.9, "leakage": 0.5},
        1,
        "standard",
    ),
]


def measure_case(case, experiment, data, min_seconds):
    """The seconds per trial with the technique enabled and disabled."""

    def run_epoch(cohort, make_context):
        with make_context():
            cohort.run_epoch()

    runs = []
    for make_context in (nullcontext, partial(patch, f"dygbench.{case.target}", case.replacement)):
        # Each variant has its own task, because a task caches its sparse matrices.
        with make_context():
            [cohort] = build_cohorts(experiment, case.model_config, data, [case.num_trials])
        runs.append(partial(run_epoch, cohort, make_context))
    return [
        total / case.num_trials
        for total in measure_mean_seconds(runs, time.process_time, min_seconds)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--seconds", type=float, default=5.0, help="minimum time per variant")
    techniques = [case.technique for case in CASES]
    parser.add_argument("--techniques", nargs="+", choices=techniques, default=techniques)
    options = parser.parse_args()
    print(
        "| Technique | Data | Model | Trials | On (s) | Off (s) | Off / on |\n" + "|---" * 7 + "|"
    )
    with tempfile.TemporaryDirectory() as directory:

        @cache
        def prepare_dataset(dataset, protocol):
            models = sorted({case.model for case in CASES if case.dataset == dataset})
            return prepare_experiments(dataset, models, protocol, options.data_dir, directory)

        for case in CASES:
            if case.technique not in options.techniques:
                continue
            experiments, data = prepare_dataset(case.dataset, case.protocol)
            experiment = experiments[case.model]
            seeds = experiment.seeds.model_copy(update={"selection": case.num_trials})
            experiment = experiment.model_copy(update={"seeds": seeds})
            on, off = measure_case(case, experiment, data, options.seconds)
            print(
                f"| {case.technique} | {case.dataset} | {experiment.model.label} "
                f"| {case.num_trials} | {on:.3g} | {off:.3g} | {off / on:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
