"""The table of the peer's time over the engine's, for one epoch of one trial with equal work."""

import argparse
import os
import statistics
import time
from pathlib import Path

from harness import disable_stopping, measure_alternately
from sampled_epoch import SampledEpoch

from dygbench.training.runtime import configure_runtime
from dygbench.training.trials import make_task
from dygbench.utils.allocator import configure_allocator

COLUMNS = "Data", "Model", "Peer (s)", "dygbench (s)", "Search job", "5 trials", "1 trial"


def parse_options(description, datasets, models):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--datasets", nargs="+", default=list(datasets))
    parser.add_argument("--models", nargs="+", default=list(models))
    parser.add_argument("--protocol", choices=["standard", "published"], default="standard")
    parser.add_argument(
        "--seconds", type=float, default=0.7, help="the minimum run time of each side"
    )
    return parser.parse_args()


def measure_cpu_seconds(function, *arguments):
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


class RatioTable:
    """Prints a Markdown row as soon as it is measured. Each side runs for at least `seconds`."""

    def __init__(self, seconds):
        self.seconds, self.ratios = seconds, []
        print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)

    def measure_case(self, experiment, model_config, data, peer, label, max_windows=None):
        """Time `peer` beside a job's whole grid of trials, its five seeds, and one trial."""
        configure_allocator()
        experiment = disable_stopping(experiment)
        task = make_task(data, experiment, model_config, "cpu")
        grid = experiment.list_selection_trials()
        one_per_seed = grid[:: len(experiment.list_optimizer_configs())]
        with configure_runtime("cpu"):
            # What a job computes once (operators, a reservoir's states) is not part of an epoch.
            warmup_trials = one_per_seed[: 1 if task.mixes_seeds else None]
            SampledEpoch(task, warmup_trials, max_windows).estimate_seconds()
            epochs = [
                SampledEpoch(task, trials, max_windows)
                for trials in (grid, one_per_seed[:5], one_per_seed[:1])
            ]
        *engine_times, peer_time = measure_alternately(
            [
                *(epoch.estimate_seconds for epoch in epochs),
                lambda: peer.estimate_epoch_seconds(measure_cpu_seconds),
            ],
            time.process_time,
            self.seconds,
        )
        self.ratios.append([peer_time / seconds for seconds in engine_times])
        times = f"{peer_time:.3g}", f"{engine_times[0]:.3g}"
        _print_row([label, experiment.model.label, *times], self.ratios[-1])

    def print_geometric_means(self):
        means = [statistics.geometric_mean(column) for column in zip(*self.ratios, strict=True)]
        _print_row(["**Geometric mean**", "", "", ""], means)


def _print_row(cells, ratios):
    print("|", " | ".join([*cells, *(f"{ratio:.1f}x" for ratio in ratios)]), "|", flush=True)
