"""Write format1.tar.xz: a finished study, as release 0.1.0 (commit c4c1681) stores it.

    python tests/migration/make_format1_fixture.py

The archive also has `expected/`, with what that release's Python API returns for the study.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

RELEASE = "c4c1681"
NUM_DAYS, NUM_STUDIED_DAYS, NUM_NODES = 50, 40, 8
POINT = {"dim": [2], "lr": [0.01], "weight_decay": [0.001]}
LINKS = {"path": "links.csv"}
STUDY = {
    "name": "old",
    "datasets": [
        {"name": "speeds", "kind": "series", "path": "speeds.csv", "edges": "roads.csv"},
        {"name": "daily", "kind": "snapshots", "every": "1D", "protocol": "published", **LINKS},
        {"name": "calls", "kind": "events", "protocol": "published", **LINKS},
        {"name": "calls_standard", "kind": "events", "models": ["jodie"], **LINKS},
    ],
    "models": [
        "tgcn",
        "gclstm",
        "jodie",
        {"name": "net", "class": "net.py:Net"},
        {"name": "scaled", "class": "scaled.py:Scaled"},
    ],
    "grids": {
        "tgcn": {**POINT, "dim": [2, 3]},
        "gclstm": {**POINT, "k": [2], "normalization": ["sym"]},
        "jodie": {**POINT, "lr": [0.01, 0.001]},
        "autoregression": {"order": [2]},
        "decayed_degree": {"decay": [0.9]},
        "edgebank_window": {"window": [0.2]},
        "popularity": {"decay": [0.9]},
    },
    "seeds": {"selection": 1, "assessment": 2},
    "training": {"max_epochs": 2},
}
MODEL_FILES = {
    "layers.py": """
from torch import nn


def make_embedding(num_nodes, dim):
    return nn.Embedding(num_nodes, dim)
""",
    "net.py": """
from layers import make_embedding
from torch import nn

from dygbench.models.blocks.stream.time_code import TimeCode


class Net(nn.Module):
    kinds = ("events",)
    grid = {"dim": [2], "lr": [0.1], "weight_decay": [0.0]}

    def __init__(self, stream, dim):
        super().__init__()
        self.embedding = make_embedding(stream.nodes, dim)

    def forward(self, state, past, queries):
        sources = self.embedding(queries.sources)[:, None]
        return (sources * self.embedding(queries.candidates)).sum(-1)
""",
    "scale.txt": "2.0",
    "scaled.py": """
from pathlib import Path

from torch import nn


class Scaled(nn.Module):
    kinds = ("series",)
    grid = {"lr": [0.1], "weight_decay": [0.0]}

    def __init__(self, features):
        super().__init__()
        self.scale = float(Path(__file__).with_name("scale.txt").read_text())
        self.linear = nn.Linear(features, 2)

    def forward(self, x):
        return self.scale * self.linear(x[:, -1])
""",
}
WRITE_EXPECTED = """
import numpy as np
from dygbench.api import Results

results = Results("old")
for dataset, model in results.scores()[["dataset", "model"]].drop_duplicates().values:
    trained, stem = results.trained(dataset, model), f"expected/{dataset}.{model}"
    trained.test_predictions().to_csv(f"{stem}.test.csv", index=False)
    later = "later_speeds.csv" if dataset == "speeds" else "later_links.csv"
    trained.predict(later).to_csv(f"{stem}.later.csv", index=False)
    np.savez(f"{stem}.npz", **trained.weights())
"""


def write_inputs(directory):
    generator = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=NUM_DAYS, tz="UTC")
    nodes = [f"n{index}" for index in range(2 * NUM_NODES)]
    day, hour = np.divmod(np.arange(4 * NUM_DAYS), 4)
    source = generator.integers(0, len(nodes), len(day))
    target = (source + generator.integers(1, 4, len(day))) % len(nodes)
    links = pd.DataFrame({"source": np.take(nodes, source), "target": np.take(nodes, target)})
    links["time"] = days[day] + pd.to_timedelta(hour, "h")
    sensors = nodes[:NUM_NODES]
    speeds = pd.DataFrame(generator.normal(50, 5, (NUM_DAYS, NUM_NODES)).round(1), columns=sensors)
    speeds.insert(0, "time", days)
    for name, table in {"links": links, "speeds": speeds}.items():
        table[table.time < days[NUM_STUDIED_DAYS]].to_csv(directory / f"{name}.csv", index=False)
        table.to_csv(directory / f"later_{name}.csv", index=False)
    roads = pd.DataFrame({"source": sensors, "target": np.roll(sensors, 1)})
    roads.to_csv(directory / "roads.csv", index=False)
    for name, text in {**MODEL_FILES, "old.yaml": yaml.safe_dump(STUDY)}.items():
        (directory / name).write_text(text)


def reset_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        release, project = Path(name, "release"), Path(name, "project")
        source = subprocess.run(["git", "archive", RELEASE], capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(release)

        def run_release(*arguments):
            environment = os.environ | {"PYTHONPATH": str(release / "src")}
            subprocess.run(
                [sys.executable, "-B", *arguments], cwd=project, env=environment, check=True
            )

        (project / "expected").mkdir(parents=True)
        run_release("-m", "dygbench", "init", ".")
        write_inputs(project)
        run_release("-m", "dygbench", "run", "old.yaml")
        run_release("-c", WRITE_EXPECTED)
        for unused in (
            ".snakemake",
            "__pycache__",
            "examples",
            "studies",
            "results/studies/old/logs",
        ):
            shutil.rmtree(project / unused, ignore_errors=True)
        for figure in project.glob("reports/old/figures/*.pdf"):
            figure.unlink()
        with tarfile.open(Path(__file__).with_name("format1.tar.xz"), "w:xz") as archive:
            archive.add(project, ".", filter=reset_owner)
