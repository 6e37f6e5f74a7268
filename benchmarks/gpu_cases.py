"""The rows of gpu.py's two tables."""

from dataclasses import dataclass
from pathlib import Path

from selected import SELECTED

from dygbench.config.declaration import list_built_in_models

EXAMPLES_DIRECTORY = Path(__file__).resolve().parents[1] / "examples"
EXAMPLES = {
    "series": "series_model.py:WindowNet",
    "snapshots": "snapshot_model.py:SageGRU",
    "events": "event_model.py:RecentNet",
}
# A further model runs on the first of these whose kind and task it supports.
SMALL_DATASETS = {
    ("series", "node_regression"): {"name": "los_loop", "lags": 12, "horizon": 12},
    ("snapshots", "node_regression"): {"name": "twitter_tennis"},
    ("snapshots", "link"): {
        "name": "uci_daily",
        "from": "uci_sample",
        "kind": "snapshots",
        "every": "1D",
    },
    ("events", "link"): {"name": "uci_messages", "first": 15_000},
}


@dataclass(frozen=True)
class Case:
    """`dataset` and `model` are entries of a study."""

    kind: str
    dataset: dict
    model: dict
    model_config: dict | None = None  # None is the first of the model's grid


def list_paper_cases():
    return [
        Case(kind, {"name": dataset}, {"name": model}, model_config)
        for kind, rows in SELECTED.items()
        for dataset, row in rows.items()
        for model, model_config in row.items()
    ]


def list_further_cases():
    """The trained built-in models that the paper lacks, and the examples."""
    paper_models, cases = {case.model["name"] for case in list_paper_cases()}, []
    for name, model in list_built_in_models().items():
        if not model.rule and name not in paper_models:
            cases.append(_build_further_case({"name": name}, model.kinds, model.tasks))
    for kind, reference in EXAMPLES.items():
        entry = {"name": f"{kind}_example", "class": f"{EXAMPLES_DIRECTORY}/{reference}"}
        cases.append(_build_further_case(entry, [kind], ["node_regression", "link"]))
    return cases


def _build_further_case(model_entry, kinds, tasks):
    for kind in kinds:
        for (dataset_kind, task), dataset in SMALL_DATASETS.items():
            if dataset_kind == kind and task in tasks:
                return Case(kind, dataset, model_entry)
    raise ValueError(f"SMALL_DATASETS has no kind and task of {model_entry['name']}.")
