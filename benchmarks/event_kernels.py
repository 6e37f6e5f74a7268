"""How much longer an epoch of an event model takes with each fused CPU kernel disabled.

An epoch is represented by evenly spaced batches of training, memory replay and validation. The
variants alternate on the same batches in one process. Constructing the batches is not timed.

python benchmarks/event_kernels.py --data-dir data
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

from event_data import build_stream_entry
from harness import prepare_experiments
from selected import EVENT_ROW

from dygbench.training.loops import predict_split, train_epoch
from dygbench.training.runtime import configure_runtime
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.training.trials import make_task
from dygbench.utils.allocator import configure_allocator

BATCHES_PER_ROUND = 6
DEFAULT_NUM_TRIALS = {"jodie": 20, "dyrep": 20, "tgat": 1, "tgn": 1}


def disable_dispatch(module):
    return partial(patch, f"dygbench.models.{module}.has_fused_kernel", lambda reference: False)


# Column name: the models that use the technique, and a context manager that disables it.
TECHNIQUES = {
    "Attention": (["tgat", "tgn"], disable_dispatch("blocks.stream.attention")),
    "Narrow inputs": (["tgat"], partial(patch, "dygbench.ops.attention.MAX_NARROW_WIDTH", 0)),
    "Linear map": (["jodie", "dyrep", "tgn"], disable_dispatch("blocks.stream.linear")),
    "Link score": (["jodie", "dyrep"], disable_dispatch("blocks.stream.score")),
    "Pooling": (["dyrep"], disable_dispatch("events.dyrep")),
}


def list_batches(task):
    """Each pass's batches, with empty caches."""
    batches = {split: list(task.iter_batches(split)) for split in ("train", "validation")}
    return batches | {"replay": list(task.iter_warmup_batches("validation"))}


def time_partial_epoch(task, stacks, batches, selection):
    """The CPU seconds of the passes over the slice `selection` of `batches`."""
    with (
        patch.object(task, "iter_batches", lambda split, epoch=0: batches[split][selection]),
        patch.object(task, "iter_warmup_batches", lambda split: batches["replay"][selection]),
    ):
        start = time.process_time()
        train_epoch(task, stacks, epoch=0)
        if batches["validation"][selection]:
            list(predict_split(task, stacks, "validation", replay=True))
        return time.process_time() - start


def time_variants(task, stacks, variants, num_rounds):
    """The total seconds under each context manager in `variants`, by name."""
    batches = {name: list_batches(task) for name in ["warm-up", *variants]}
    stride = len(batches["warm-up"]["train"]) // BATCHES_PER_ROUND
    seconds, names = defaultdict(float), list(variants)
    for round_index in range(num_rounds):
        selection = slice(round_index * stride // num_rounds, None, stride)
        if round_index == 0 or batches["warm-up"]["replay"]:
            # As the first epoch does, this fills the allocator's pool and the cache of `past.kept`.
            time_partial_epoch(task, stacks, batches["warm-up"], selection)
        names = [*names[1:], names[0]]
        for name in names:
            with variants[name]():
                seconds[name] += time_partial_epoch(task, stacks, batches[name], selection)
    return seconds


def measure_slowdowns(experiment, data, num_trials, num_rounds):
    """The relative increase in time without each technique that the model uses."""
    model = experiment.model.name
    task = make_task(data, experiment, EVENT_ROW[model])
    trials = experiment.list_selection_trials()[:num_trials]
    stacks = build_stacks(task, [TrialState(task, trial) for trial in trials])
    variants = {name: disable for name, (models, disable) in TECHNIQUES.items() if model in models}
    seconds = time_variants(task, stacks, {"baseline": nullcontext} | variants, num_rounds)
    return {name: seconds[name] / seconds["baseline"] - 1 for name in variants}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--datasets", nargs="+", default=["wikipedia", "uci_messages"])
    parser.add_argument("--models", nargs="+", default=list(EVENT_ROW))
    parser.add_argument("--trials", type=int, help=f"default: {DEFAULT_NUM_TRIALS}")
    parser.add_argument(
        "--rounds", type=int, default=5, help=f"each of {BATCHES_PER_ROUND} training batches"
    )
    arguments = parser.parse_args()
    configure_allocator()
    columns = ["Data", "Model", "Trials", *TECHNIQUES]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for dataset in arguments.datasets:
        with tempfile.TemporaryDirectory() as directory, configure_runtime():
            stream = build_stream_entry(dataset, arguments.data_dir, Path(directory))
            experiments, data = prepare_experiments(
                stream, arguments.models, "published", arguments.data_dir, directory
            )
            for model in arguments.models:
                experiment, num_trials = experiments[model], arguments.trials
                num_trials = num_trials or DEFAULT_NUM_TRIALS[model]
                slowdowns = measure_slowdowns(experiment, data, num_trials, arguments.rounds)
                row = [dataset, experiment.model.label, str(num_trials)]
                row += [
                    f"{slowdowns[name]:+.0%}" if name in slowdowns else "" for name in TECHNIQUES
                ]
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
