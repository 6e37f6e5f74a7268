"""The peak memory of the models that score pairs jointly, against their job's estimate.

    python benchmarks/more_event_models_memory.py --data-dir data [--models dygformer]

Each case runs in a new process on UCI's messages. It ranks 100 candidates for the links of one test
batch, and then trains on one batch. The peaks are cumulative.
"""

import argparse
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import torch

from dygbench.config.plan import Trial
from dygbench.config.planning import build_plan
from dygbench.data.prepared import PreparedData
from dygbench.datasets.loading import prepare_dataset
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.resources import estimate_process_megabytes
from dygbench.training.runtime import configure_runtime
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task
from dygbench.utils.allocator import configure_allocator

TRAINING_BATCH = 120
# Each model at its default grid's largest point, and at its authors' size.
CASES = [
    ("dygformer", {}),
    ("dygformer", {"dim": [200]}),
    ("pint", {}),
    ("pint", {"dim": [100]}),
    ("neurtw", {}),
    ("neurtw", {"dim": [108], "walks": [32], "hops": [2], "solver_steps": [8]}),
]


def get_peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure_case(name, grid, data_directory):
    """The estimate, and the peaks after ranking and after training, in megabytes."""
    configure_allocator()
    study = {"name": "memory", "datasets": ["uci_messages"], "data_dir": str(data_directory)}
    with tempfile.TemporaryDirectory() as directory, configure_runtime():
        plan = build_plan(study | {"models": [{"name": name, "grid": grid}]}, Path(directory))
        job = JobGraph(plan, Path(directory)).jobs["assess", f"uci_messages/{name}"]
        prepare_dataset(job.dataset, prepared := job.paths.get_data_directory(job.dataset))
        model_config = job.experiment.list_model_configs()[-1]
        task = make_task(PreparedData(prepared), job.experiment, model_config)
        [stack] = build_stacks(task, [TrialState(task, Trial(seed=0, lr=1e-4, weight_decay=0))])
        network = stack.network
        with torch.no_grad():
            batch = next(task.iter_batches("test"))
            predictions, _ = task.predict(network.eval(), batch, task.initial_state(network))
        assert "rank" in predictions
        ranking_peak = get_peak_megabytes()
        [batch] = islice(task.iter_batches("train"), TRAINING_BATCH, TRAINING_BATCH + 1)
        losses, _ = task.compute_loss(network.train(), batch, task.initial_state(network))
        stack.optimizer_step(losses)
        return estimate_process_megabytes(job, 1), ranking_peak, get_peak_megabytes()


def main():
    models = list(dict(CASES))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--quick", action="store_true", help="only the default grids")
    options = parser.parse_args()
    print("| Model | Grid | Estimate (MB) | Ranking (MB) | Training (MB) |\n" + "|---" * 5 + "|")
    exceeded = []
    for name, grid in CASES:
        if name in options.models and not (grid and options.quick):
            with ProcessPoolExecutor(1) as executor:
                result = executor.submit(measure_case, name, grid, options.data_dir.resolve())
                estimate, ranking, training = result.result()
            print(
                f"| {name} | {grid or 'default'} | {estimate} | {ranking} | {training} |",
                flush=True,
            )
            if ranking > estimate:
                exceeded.append(f"{name} {grid}")
    if exceeded:
        sys.exit(f"Ranking exceeds the estimate: {', '.join(exceeded)}")


if __name__ == "__main__":
    main()
