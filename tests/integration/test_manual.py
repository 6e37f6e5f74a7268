"""The manual's study files plan, and its models pass `dygbench check`."""

import ast
import re
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.optional_libraries import import_optional_library
from helpers.projects import Project

from dygbench.api import Results
from dygbench.cli.main import main
from dygbench.config import specs
from dygbench.config.planning import build_plan
from dygbench.config.yaml_loader import read_yaml_document

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODEL_STUB = "class {}:\n    kinds = ('events',)\n    def __init__(self, use_cooc=True): ...\n"


def list_snippets(language, required_text=""):
    return [
        pytest.param(snippet, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, snippet in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if required_text in snippet
    ]


@pytest.mark.parametrize(
    "snippet",
    # A snippet with `default-resources` is a Snakemake profile, and not a study.
    [each for each in list_snippets("yaml") if "default-resources" not in each.values[0]],
)
def test_build_plan_accepts_each_study_snippet(snippet, tmp_path):
    for file, class_name in re.findall(r'"([\w/]+\.py):(\w+)"', snippet):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(MODEL_STUB.format(class_name))
    (tmp_path / "study.yaml").write_text(snippet)
    study = {
        "datasets": ["uci_sample"],
        "models": [],
        **read_yaml_document(tmp_path / "study.yaml"),
    }
    names = {dataset.entry_name for dataset in build_plan(study, tmp_path).datasets}
    assert len(names) == len(study["datasets"])


@pytest.mark.parametrize(
    "snippet",
    [
        each
        for each in list_snippets("python", "    kinds = ")
        if "dygbench.fit" not in each.values[0]
    ],
)
def test_check_accepts_each_model_snippet(snippet, tmp_path, capsys):
    for library in re.findall(r"from (torch_geometric_temporal|tsl)\b", snippet):
        import_optional_library(library)
    (tmp_path / "model.py").write_text(snippet)
    classes = [node.name for node in ast.parse(snippet).body if isinstance(node, ast.ClassDef)]
    main(["check", f"{tmp_path / 'model.py'}:{classes[-1]}"])
    assert "  ok  " in capsys.readouterr().out


def test_run_trains_and_reports_the_task_of_the_architecture_page(tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text()
    for path, source in re.findall(r"```python\n# src/(\S+)\.py\n(.*?)```", page, re.S):
        module = types.ModuleType(path.replace("/", "."))
        exec(source, vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
    spec = eval(re.search(r"```python\n(TaskSpec\(.*?)```", page, re.S)[1], vars(specs))
    monkeypatch.setitem(specs.TASK_SPECS, spec.name, spec)

    project = Project(tmp_path).create_files()
    labels = pd.DataFrame(np.ndindex(30, 32), columns=["time", "node"])
    labels.assign(time=20 * labels.time, size=labels.node).to_csv(
        tmp_path / "nodes.csv", index=False
    )
    dataset = {"name": "calls", "kind": "snapshots", "path": "calls.csv", "every": 20}
    project.edit_study(
        datasets=[dataset | {"task": spec.name, "nodes": "nodes.csv", "target": "size"}],
        models=[{"name": "net", "class": f"{ROOT}/examples/snapshot_model.py:SageGRU"}],
        grids={"net": {"dim": 2, "lr": [0.1, 0.01], "weight_decay": 0}},
        protocol="standard",
    )
    project.run_pending_jobs(report=True)
    results = Results("tiny", tmp_path)
    frame = results.predictions("calls", "net")
    assert list(frame.actual) == pytest.approx(list(np.log1p(frame.node.astype(int))))
    [mse] = results.runs().query("metric == 'mse' and seed == 1000").value
    assert mse == pytest.approx(((frame.prediction - frame.actual) ** 2).mean())
    assert spec.label in (project.report / "index.html").read_text()
