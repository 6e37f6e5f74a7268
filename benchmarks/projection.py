"""The hours of studies/paper.yaml, projected from short epochs.

    python benchmarks/projection.py --data-dir data                 # CPU hours, and the peer's
    python benchmarks/projection.py --data-dir data --device cuda   # see gpu_projection.py

Files that --data-dir lacks are generated at full size in the publisher's format.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from gpu_projection import print_gpu_projection
from harness import build_cohorts, measure_engine_seconds, prepare_experiments
from paper_study import EPOCHS, PAPER, is_trained_in_paper, sample_model_configs
from reading import populate_served_directory, run_in_fresh_process

from dygbench.config.catalog import load_catalog
from dygbench.config.specs import KIND_SPECS

SECONDS = 1.0  # each side's timing, per model configuration
# The leading fraction of each data set that is timed. Graphs that grow are timed whole.
TIMED_FRACTIONS = {
    "montevideo": 0.25,
    "metr_la": 0.005,
    "pems_bay": 0.003,
    "traffic": 0.02,
    "twitter_tennis": 0.5,
    "elliptic": 0.2,
    "as_733": 1,
    "bitcoin_alpha": 1,
    "wikipedia": 0.025,
    "reddit": 0.006,
    "lastfm": 0.003,
}


def peer_epochs(data, experiment, model_config):
    """Empty for node classification, which the peer's loop lacks."""
    import events_peer
    import sequence_peer

    if experiment.dataset.kind_spec.is_stream:
        return [events_peer.Peer(experiment.model.name, data, **model_config).run_epoch]
    if data.metadata.task_spec.has_classes:
        return []
    return [sequence_peer.PeerTrainer(data, experiment.model.name, model_config).run_epoch]


def measure_experiment_seconds(experiment, data, num_samples):
    """The engine's and the peer's time per epoch and trial, averaged over sampled configs."""
    times = [
        measure_engine_seconds(
            build_cohorts(experiment, model_config, data, [None]),
            beside=peer_epochs(data, experiment, model_config),
            at_least=SECONDS,
        )
        for model_config in sample_model_configs(experiment, num_samples)
    ]
    return [statistics.mean(side) for side in zip(*times, strict=True)]


def project_dataset_hours(name, arguments):
    """The number of trials, and each side's hours for them."""
    fraction, trials, hours = TIMED_FRACTIONS[name], 0, []
    entry = {"name": name, "split": [round(boundary * fraction, 6) for boundary in (0.7, 0.85)]}
    if not KIND_SPECS[load_catalog()[name].kind].is_stream:
        entry["protocol"] = {"split_rule": "from_start"}  # the other rule shortens validation
    with tempfile.TemporaryDirectory() as temporary_directory:
        (raw_directory := Path(temporary_directory) / name).mkdir()
        run_in_fresh_process(
            populate_served_directory, name, arguments.data_dir.resolve() / name, raw_directory
        )
        experiments, data = prepare_experiments(
            entry, PAPER["models"], PAPER["protocol"], raw_directory.parent, temporary_directory
        )
        sizes = data.metadata.sizes
        scale = 0.85 * sum(sizes.values()) / (sizes["train"] + sizes["validation"])
        for experiment in experiments.values():
            if is_trained_in_paper(experiment):
                count = (
                    experiment.count_configs() * experiment.seeds.selection
                    + experiment.seeds.assessment
                )
                trials += count
                seconds = measure_experiment_seconds(experiment, data, arguments.architectures)
                hours.append([side * scale * count * EPOCHS / 3600 for side in seconds])
    return trials, [sum(side) for side in zip(*hours, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--datasets", nargs="+", choices=TIMED_FRACTIONS, default=PAPER["datasets"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--architectures", type=int, help="how many of each grid (default: 2, or 3 on cuda)"
    )
    parser.add_argument(
        "--length", type=int, default=1, help="on cuda, multiplies the timed windows and batches"
    )
    arguments = parser.parse_args()
    arguments.architectures = arguments.architectures or (3 if arguments.device == "cuda" else 2)
    if arguments.device == "cuda":
        sys.exit(print_gpu_projection(arguments))
    print("| Data | Trials | dygbench (h) | Peer (h) |\n" + "|---" * 4 + "|")
    for name in arguments.datasets:
        trials, (engine_times, *peer) = project_dataset_hours(name, arguments)
        peer_text = f"{peer[0]:,.0f}" if peer else "none"
        print(f"| {name} | {trials:,} | {engine_times:,.0f} | {peer_text} |", flush=True)


if __name__ == "__main__":
    main()
