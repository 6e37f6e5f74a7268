"""EdgeBank against the reference values of DyGLib and TGB, and the time that ranking takes.

python benchmarks/link_protocols.py --data-dir data
"""

import argparse
import os
import resource
import sys
import time
from pathlib import Path

from harness import plan_study

from dygbench.config.plan import Trial
from dygbench.data.prepare import prepare_graph
from dygbench.datasets.loading import load_dataset
from dygbench.evaluation.scoring import compute_test_scores
from dygbench.training.baselines import predict_baseline
from dygbench.training.fitting import make_task
from dygbench.training.loops import predict_split
from dygbench.training.runtime import configure_runtime
from dygbench.training.trial_stack import build_stacks
from dygbench.training.trial_state import TrialState
from dygbench.utils.allocator import configure_allocator

# EdgeBank's memory, and its AP and AUROC in % against random negatives.
REFERENCES = {
    "uci": ("all", 76.2015, 77.3010),
    "enron": ("window", 83.5319, 87.0476),
    "wikipedia": ("all", 90.3710, 90.7793),
    "mooc": ("window", 57.9687, 60.8617),
    "reddit": ("all", 94.8599, 95.3654),
    "lastfm": ("window", 79.2946, 83.7706),
}
MRR_REFERENCES = {"all": 0.49467, "duration": 0.57102}
# Copies of the same events, which are read if they exist.
TABLE = {"kind": "events", "bipartite": True}
COPIES = {
    "uci": ("dyglib_uci/ml_uci.csv.xz", {}),
    "enron": ("dyglib_enron/ml_enron.csv.xz", {}),
    "wikipedia": ("wikipedia/wikipedia_no_features.csv.gz", TABLE),
    "mooc": ("mooc/mooc.zip", {}),
    "reddit": ("reddit/reddit_no_features.csv.xz", TABLE),
    "lastfm": ("lastfm/lastfm.csv.xz", {"from": "lastfm"}),
}
RANKED_MODELS = {
    "jodie": {"dim": 100},
    "tgn": {"dim": 100, "layers": 1, "gnn_ratio": 1, "neighbors": 10},
    "graphmixer": {"dim": 64, "layers": 2, "neighbors": 20},
}


def prepare_study(name, protocol, models, data_directory):
    """The experiments by model, and the prepared data."""
    path, options = data_directory / COPIES[name][0], COPIES[name][1]
    entry = {"name": f"dyglib_{name}"} | ({"path": str(path), **options} if path.exists() else {})
    plan = plan_study(entry, models, protocol, data_directory)
    [dataset] = plan.datasets
    data = prepare_graph(load_dataset(dataset).graph, dataset)
    return {experiment.model.name: experiment for experiment in plan.cells}, data


def score_edgebank(experiments, data, memory):
    predictions = predict_baseline(experiments["edgebank"], {"memory": memory}, data, "test")
    return compute_test_scores(data, predictions)


def compare_dyglib(names, data_directory):
    """Whether every score equals its reference."""
    matches = []
    print("| Data set | AP | Reference | AUROC | Reference |\n|---|---|---|---|---|")
    for name in names:
        memory, *expected = REFERENCES[name]
        scores = score_edgebank(*prepare_study(name, "dyglib", [], data_directory), memory)
        actual = [round(100 * scores[metric], 4) for metric in ("ap", "auroc")]
        cells = (f"{value:.4f}" for pair in zip(actual, expected, strict=True) for value in pair)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        matches.append(actual == expected)
    return all(matches)


def measure_ranking(data_directory):
    """Whether EdgeBank's MRR equals its references. The trained models have initial weights."""
    experiments, data = prepare_study("wikipedia", "tgb", list(RANKED_MODELS), data_directory)
    matches = []
    print(f"\nRanking {data.metadata.sizes['test']:,} test events among 1,000 pages")
    for memory, expected in MRR_REFERENCES.items():
        start_time = time.process_time()
        actual = round(score_edgebank(experiments, data, memory)["mrr"], 5)
        seconds = time.process_time() - start_time
        print(f"edgebank ({memory}): {seconds:.1f} CPU s, MRR {actual} (reference {expected})")
        matches.append(actual == expected)
    for name, model_config in RANKED_MODELS.items():
        with configure_runtime():
            task = make_task(data, experiments[name], model_config)
            stacks = build_stacks(task, [TrialState(task, Trial(seed=0, lr=0, weight_decay=0))])
            start_time = time.process_time()
            list(predict_split(task, stacks, "test", replay=True))
        print(f"{name}: {time.process_time() - start_time:.1f} CPU s with the replay", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    return all(matches)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--datasets", nargs="*", default=list(REFERENCES), choices=list(REFERENCES))
    parser.add_argument("--no-ranking", action="store_true", help="skip the part under `tgb`")
    options = parser.parse_args()
    configure_allocator()
    is_equal = compare_dyglib(options.datasets, options.data_dir.resolve())
    if not options.no_ranking:
        is_equal &= measure_ranking(options.data_dir.resolve())
    if not is_equal:
        sys.exit("A score differs from its reference.")


if __name__ == "__main__":
    main()
