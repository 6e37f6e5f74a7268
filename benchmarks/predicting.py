"""Times a forecast on METR-LA and top-10 lists on Wikipedia, in CPU seconds on one thread.

    python benchmarks/predicting.py --data-dir DIR

The time of a prediction does not depend on the weights, so the models keep their initial ones.
"Replay" is the time that a model takes to rebuild its state, and "other" is all the rest: reading
the files, preparing them, intervals, scoring and building the data frame.
"""

import argparse
import os
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dygbench
from dygbench.tasks.events import StreamTask
from dygbench.tasks.sequences import SequenceTask
from dygbench.training import trainer

# A short validation and test split keep `fit` quick. The replay covers all splits anyway.
SPLIT = [0.98, 0.99]
NUM_SOURCES = 100


@contextmanager
def measure_replay():
    """Yield a list that receives the duration of each state update."""
    durations = []

    def wrap_update(update_state):
        def timed_update(*arguments):
            start_time = time.process_time()
            state = update_state(*arguments)
            durations.append(time.process_time() - start_time)
            return state

        return timed_update

    with (
        patch.object(SequenceTask, "update_state", wrap_update(SequenceTask.update_state)),
        patch.object(StreamTask, "update_state", wrap_update(StreamTask.update_state)),
    ):
        yield durations


def build_model(*arguments, **options):
    """`fit` without any epoch, and without the pass over all data that times the model."""
    with patch.object(trainer, "measure_forward_seconds", lambda _, stacks: [0.0] * len(stacks)):
        return dygbench.fit(*arguments, split=SPLIT, max_epochs=0, **options)


def print_timing(label, trained, **arguments):
    with measure_replay() as durations:
        start_time = time.process_time()
        frame = trained.predict_next(**arguments)
        total = time.process_time() - start_time
    replay = sum(durations)
    print(f"| {label} | {len(frame):,} | {replay:.1f} | {total - replay:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    data_directory = parser.parse_args().data_dir
    print("| Prediction | Rows | Replay | Other |\n|---|---|---|---|")
    for model, options in {"stid": {}, "dcrnn": {"dim": 8}}.items():
        trained = build_model(model, "metr_la", horizon=12, data_dir=data_directory, **options)
        print_timing(f"METR-LA, {model}, 12 steps", trained)

    path = min((data_directory / "wikipedia").glob("wikipedia*.csv*"))
    trained = build_model("tgn", path, "events", dim=32, bipartite=True)
    sources = trained.test_predictions().source.unique()[:NUM_SOURCES]
    print_timing(f"{path.name}, tgn, top 10 of {len(sources)} sources", trained, sources=sources)
    print_timing(f"{path.name}, tgn, top 10 of all sources", trained)


if __name__ == "__main__":
    main()
