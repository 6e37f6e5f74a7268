"""Time the report of studies/paper.yaml, and the statistics step on large test splits.

Usage: python benchmarks/reporting.py SCRATCH_DIR [report] [series] [links]
Records and predictions are generated, by the code that the report's tests use.
"""

import resource
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from helpers import generated_studies

from dygbench.config.yaml_loader import read_yaml_document
from dygbench.report.statistics import write_statistics

REPOSITORY = Path(__file__).parent.parent
MODELS = {
    "series": ["a3tgcn", "dcrnn", "gcrn_gru", "gcrn_lstm", "tgcn"],
    "events": ["jodie", "dyrep", "tgat", "tgn"],
}


def time_report(root: Path) -> None:
    """The paper's data sets, models and grids; trials of 50 to 1,000 epochs."""
    generated_studies.EPOCH_RANGE = 50, 1000
    content = read_yaml_document(REPOSITORY / "studies/paper.yaml")
    plan, paths = generated_studies.generate_study(root, content, num_steps=1000)
    for dataset in plan.datasets:
        write_statistics(plan, dataset.name, paths)
    started = time.process_time()
    from dygbench.report.build import write_report
    from dygbench.report.study_records import collect_records

    write_report(collect_records(plan, paths), paths, paths.report)
    num_trials = len((paths.report / "trials.csv").read_text().splitlines()) - 1
    print_timing(f"report of {len(plan.cells)} experiments and {num_trials:,} trials", started)


def time_statistics(root: Path, kind: str, num_nodes: int, num_steps: int) -> None:
    generated_studies.NUM_NODES = num_nodes
    content = {
        "datasets": [generated_studies.make_dataset_entry("large", kind)],
        "models": MODELS[kind],
    }
    plan, paths = generated_studies.generate_study(
        root, {**content, "seeds": {"selection": 1}}, num_steps=num_steps
    )
    started = time.process_time()
    write_statistics(plan, "large", paths)
    print_timing(f"statistics of {len(plan.cells)} models on {kind}", started)


def print_timing(label: str, started: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label}: {time.process_time() - started:.1f} CPU s; process peak {peak:.0f} MB")


if __name__ == "__main__":
    output_directory, *selected = sys.argv[1:]
    cases = {
        "report": time_report,
        "series": lambda root: time_statistics(root, "series", 325, 52_116),  # PeMS-BAY's size
        "links": lambda root: time_statistics(
            root, "events", 2000, 333_334
        ),  # a million test links
    }
    for case in selected or cases:
        cases[case](Path(output_directory) / case)
