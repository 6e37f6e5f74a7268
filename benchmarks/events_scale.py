"""Peak memory and time per event on generated streams of LastFM's size and of ten times that.

Each stream is written as a CSV file in JODIE's layout. It is then read and prepared in one
process, and TGN is trained and validated for one epoch in another, as in a study.

python benchmarks/events_scale.py
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

LASTFM_EVENTS = 1_293_103
LIMIT_GB = 4
TGN = {"dim": 32, "layers": 1, "gnn_ratio": 0.5, "neighbors": 5}


def generate_stream(directory, scale):
    """A thousand users and items per LastFM, with uneven popularity and two features."""
    import pandas as pd

    rng = np.random.default_rng(0)
    events, nodes = round(scale * LASTFM_EVENTS), round(scale * 1000)
    user, item = ((rng.random(events) ** 3 * nodes).astype(np.int32) for _ in range(2))
    times = np.cumsum(rng.integers(200, size=events))
    (directory / "lastfm").mkdir()
    with (directory / "lastfm" / "lastfm.csv").open("w") as file:
        file.write("user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n")
        columns = {"user": user, "item": item, "time": times, "label": 0, "a": 0, "b": 0}
        pd.DataFrame(columns).to_csv(file, header=False, index=False)


def build_experiment(directory):
    from dygbench.config.planning import build_plan

    study = {"name": "scale", "data_dir": ".", "datasets": ["lastfm"], "models": ["tgn"]}
    return next(
        experiment
        for experiment in build_plan(study, directory).cells
        if experiment.model.name == "tgn"
    )


def prepare_stream(directory):
    from dygbench.data.prepare import prepare_graph
    from dygbench.datasets.loading import load_dataset

    dataset = build_experiment(directory).dataset
    prepare_graph(load_dataset(dataset).graph, dataset, directory / "prepared")


def train_epoch(directory):
    from dygbench.data.prepared import PreparedData
    from dygbench.training.cohort import TrialCohort
    from dygbench.training.trial_state import TrialState
    from dygbench.training.trials import make_task

    experiment = build_experiment(directory)
    task = make_task(PreparedData(directory / "prepared"), experiment, TGN)
    trial_state = TrialState(task, experiment.list_selection_trials()[0])
    TrialCohort(task, [trial_state]).run_epoch()
    assert trial_state.epochs == 1


def measure_step(step, *arguments):
    step(*arguments)
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure_in_subprocess(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure_step, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10])
    print("| Events | Step | CPU (s) | Per event (µs) | Peak (GiB) |\n" + "|---" * 5 + "|")
    max_peak = 0
    for scale in parser.parse_args().scales:
        events = round(scale * LASTFM_EVENTS)
        with tempfile.TemporaryDirectory() as directory:
            measure_in_subprocess(generate_stream, Path(directory), scale)
            for name, step in (("prepare", prepare_stream), ("one epoch", train_epoch)):
                seconds, peak = measure_in_subprocess(step, Path(directory))
                max_peak = max(max_peak, peak)
                microseconds = seconds / events * 1e6
                print(
                    f"| {events:,} | {name} | {seconds:.1f} | {microseconds:.1f} | {peak:.2f} |",
                    flush=True,
                )
    return int(max_peak >= LIMIT_GB)


if __name__ == "__main__":
    sys.exit(main())
