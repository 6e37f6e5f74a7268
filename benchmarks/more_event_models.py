"""A training step of DyGFormer and CTAN beside tgm-lib's, and of PINT, NeurTW and StreamGNN.

    python benchmarks/more_event_models.py --data-dir data [--models ctan]

Both sides train on the same batches from the middle of UCI's training split. The events get random
features, because the peer's DyGFormer cannot drop its edge channel. Times are per batch and trial.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import measure_mean_seconds, prepare_experiments
from torch import Tensor

from dygbench.config.plan import Trial
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task
from dygbench.utils.tensor_trees import map_tensors

MIN_SPEEDUP = 2.0
PEERS = Path(__file__).with_name("more_event_models_peer.py").resolve()
NUM_FEATURES, FIRST_BATCH = 4, 80


class Case(NamedTuple):
    model: str
    overrides: dict  # of the last point of the model's grid
    num_batches: int
    cohort_size: int  # 1 if trials share no work
    has_peer: bool


CASES = [
    Case("dygformer", {"dim": 32}, 2, 1, True),
    Case("dygformer", {"dim": 200}, 1, 1, True),
    Case("ctan", {"dim": 32, "layers": 1}, 20, 10, True),
    Case("ctan", {"dim": 96, "layers": 3}, 10, 10, True),
    Case("pint", {"layers": 2}, 10, 1, False),
    Case("neurtw", {"hops": 1}, 2, 1, False),
    Case("streamgnn", {"dim": 64}, 20, 1, False),
]


def write_messages_dataset(data_directory, output_directory):
    """Write UCI's messages with random features, and return their study entry."""
    [path] = (data_directory / "uci_messages").glob("CollegeMsg*")
    table = pd.read_csv(path, sep=" ", names=["source", "target", "time"])
    names = [f"feature_{index}" for index in range(NUM_FEATURES)]
    table[names] = np.random.default_rng(0).standard_normal((len(table), NUM_FEATURES))
    table.to_parquet(output := Path(output_directory) / "messages.parquet")
    return {"name": "uci", "kind": "events", "path": str(output), "columns": {"features": names}}


def build_training_run(experiment, model_config, data, num_batches, num_trials):
    """A function that trains `num_trials` trials on `num_batches` batches, from an empty state."""
    task = make_task(data, experiment, model_config)
    trials = [Trial(seed=seed, lr=1e-4, weight_decay=0) for seed in range(num_trials)]
    stacks = build_stacks(task, [TrialState(task, trial) for trial in trials])

    def train_batches():
        for stack in stacks:
            stack.state = task.initial_state(stack.network.train())
        for batch in islice(task.iter_batches("train"), FIRST_BATCH, FIRST_BATCH + num_batches):
            for stack in stacks:
                losses, state = task.compute_loss(stack.network, batch, stack.state)
                stack.optimizer_step(losses)
                stack.state = map_tensors(Tensor.detach, state)

    return train_batches


def measure_case(case, experiment, data, min_seconds):
    """Print the case's row, and return whether a trial of the cohort reaches `MIN_SPEEDUP`."""
    model_config = experiment.list_model_configs()[-1] | case.overrides
    sides = [(experiment, size) for size in sorted({case.cohort_size, 1})]
    if case.has_peer:
        peer_model = experiment.model.model_copy(update={"path": PEERS})
        sides.append((experiment.model_copy(update={"model": peer_model}), 1))
    runs = [
        build_training_run(side, model_config, data, case.num_batches, size) for side, size in sides
    ]
    seconds = measure_mean_seconds(runs, time.process_time, min_seconds)
    times = [
        1000 * each / case.num_batches / size
        for each, (_, size) in zip(seconds, sides, strict=True)
    ]
    peer = times.pop() if case.has_peer else math.inf
    single, in_cohort = times[0], times[-1]
    settings = ", ".join(f"`{name}` {value}" for name, value in case.overrides.items())
    ratios = "none | |"
    if case.has_peer:
        ratios = f"{peer:.1f} | {peer / in_cohort:.1f}x | {peer / single:.1f}x"
    print(f"| {experiment.model.label} | {settings} | {in_cohort:.1f} | {ratios} |", flush=True)
    return peer / in_cohort >= MIN_SPEEDUP


def main():
    models = list(dict.fromkeys(case.model for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--seconds", type=float, default=3, help="the minimum time of each side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        entry = write_messages_dataset(options.data_dir, directory)
        experiments, data = prepare_experiments(
            entry, options.models, "standard", options.data_dir, directory
        )
        print("| Model | Settings | dygbench (ms) | tgm-lib (ms) | Ratio | 1 trial |")
        print("|---" * 6 + "|")
        slow = [
            f"{case.model} {case.overrides}"
            for case in CASES
            if case.model in experiments
            and not measure_case(case, experiments[case.model], data, options.seconds)
        ]
    if slow:
        sys.exit(f"Less than {MIN_SPEEDUP}x as fast as the peer: {', '.join(slow)}")


if __name__ == "__main__":
    main()
