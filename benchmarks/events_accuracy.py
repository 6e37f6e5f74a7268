"""Test scores of EdgeBank and a one-layer TGN on Wikipedia (without features) and UCI.

python benchmarks/events_accuracy.py --data-dir data
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from event_data import build_stream_entry
from harness import prepare_experiments

from dygbench.training.trials import train_trials

TGN = {"dim": 32, "layers": 1, "gnn_ratio": 1, "neighbors": 5}
RUNS = [("published", "edgebank", {}), ("standard", "edgebank", {}), ("standard", "tgn", TGN)]
METRICS = ("auroc", "f1", "auroc_historical", "mrr")


def format_scores(records, metric):
    if metric not in records[0].test:
        return ""
    scores = [record.test[metric] for record in records]
    deviation = f" ± {statistics.stdev(scores):.4f}" if len(scores) > 1 else ""
    return f"{statistics.mean(scores):.4f}{deviation}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("DYGBENCH_DATA", "data"))
    parser.add_argument("--datasets", nargs="+", default=["wikipedia", "uci_messages"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--lr", type=float, default=0.003)
    arguments = parser.parse_args()
    print("| Data | Protocol | Model |", " | ".join(METRICS), "|\n" + "|---" * 7 + "|")
    for dataset in arguments.datasets:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            stream = build_stream_entry(dataset, arguments.data_dir, directory, features=0)
            stream = stream | {"training": {"max_epochs": arguments.epochs}}
            for protocol, model, model_config in RUNS:
                experiments, data = prepare_experiments(
                    stream, [model], protocol, arguments.data_dir, directory
                )
                optimizer_config = (
                    (None, None) if experiments[model].model.rule else (arguments.lr, 1e-4)
                )
                trials = experiments[model].list_assessment_trials(*optimizer_config)[
                    : arguments.seeds
                ]
                records = train_trials(
                    experiments[model], model_config, trials, data.directory, directory, assess=True
                )
                scores = " | ".join(format_scores(records, metric) for metric in METRICS)
                print(f"| {dataset} | {protocol} | {model} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
