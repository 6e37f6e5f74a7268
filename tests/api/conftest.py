import numpy as np
import pandas as pd
import pytest
from helpers.api_study import (
    CLASSES,
    DAYS,
    LINKS,
    NODES,
    SERIES,
    STREAM,
    STUDY_DAY_COUNT,
    make_tables,
    run_in_process,
)

from dygbench.api import Results


@pytest.fixture(scope="session")
def study_directory(tmp_path_factory):
    study_directory = tmp_path_factory.mktemp("api")
    for name, table in make_tables().items():
        table[table.time < DAYS[STUDY_DAY_COUNT]].to_csv(
            study_directory / f"{name}.csv", index=False
        )
        table.to_csv(study_directory / f"extended_{name}.csv", index=False)
    pd.DataFrame({"source": NODES, "target": np.roll(NODES, 1)}).to_csv(
        study_directory / "roads.csv", index=False
    )
    daily = {"kind": "snapshots", "path": "links.csv", "every": "1D"}
    labeled = {
        "task": "node_classification",
        "nodes": "labels.csv",
        "columns": {"node_features": ["size"]},
        "target": "label",
        "positive": "big",
    }
    point = {"dim": [4], "lr": [0.01], "weight_decay": [0.001]}
    content = {
        "name": "mine",
        "datasets": [
            {"name": LINKS, **daily},
            {"name": CLASSES, **daily, **labeled},
            {"name": SERIES, "kind": "series", "path": "speeds.csv", "edges": "roads.csv"},
            {"name": STREAM, "kind": "events", "path": "links.csv", "protocol": {"batch_size": 6}},
        ],
        "models": ["gclstm", "tgcn", "tgn"],
        "grids": {
            "gclstm": {**point, "k": [2], "normalization": ["sym"]},
            "tgcn": {**point, "dim": [2, 4]},
            "tgn": {**point, "layers": [1], "gnn_ratio": [1]},
        },
        "seeds": {"selection": 1, "assessment": 2},
        "training": {"max_epochs": 2},
    }
    run_in_process(content, study_directory)
    return study_directory


@pytest.fixture
def results(study_directory):
    return Results("mine", study_directory)
