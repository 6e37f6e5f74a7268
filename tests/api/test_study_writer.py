"""A study that is given as a dict becomes files that resolve to the same plan."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers.notebooks import Notebook
from torch_geometric.data import TemporalData

from dygbench.api.study_writer import write_study
from dygbench.config.planning import load_plan
from dygbench.datasets.loading import read_dataset
from dygbench.errors import StudyError
from dygbench.models.events.tgn import TGN

FRAME = pd.DataFrame({"source": ["a", "b", "c"], "target": ["b", "c", "a"], "time": [1, 2, 3]})
MODEL_SOURCE = "class Net:\n    kinds = ('events',)\n    depth = 1\n"


def make_study(models, data=FRAME, **settings):
    return {"datasets": {"name": "d", "kind": "events", "path": data}, "models": models, **settings}


def load_models(study_file):
    experiments = load_plan(study_file).cells
    return {each.model.name: each.model for each in experiments if not each.model.baseline}


@pytest.mark.parametrize(
    "data",
    [FRAME, TemporalData(src=torch.arange(3), dst=torch.tensor([1, 2, 0]), t=torch.arange(1, 4))],
)
def test_write_study_rewrites_no_unchanged_file(tmp_path, monkeypatch, data):
    def list_modification_times():
        files = filter(Path.is_file, tmp_path.rglob("*"))
        return {path: path.stat().st_mtime_ns for path in files}

    notebook = Notebook(monkeypatch)
    study_file = write_study(make_study(notebook.run_cell(MODEL_SOURCE).Net, data), tmp_path)
    expected = list_modification_times()
    net = notebook.run_cell(f"# A comment\n{MODEL_SOURCE}").Net
    assert write_study(make_study(net, data), tmp_path) == study_file
    assert list_modification_times() == expected
    assert list(read_dataset(load_plan(study_file).datasets[0])[0].times) == [1, 2, 3]


def test_write_study_keeps_the_module_of_a_redefined_class(tmp_path, monkeypatch):
    notebook, paths = Notebook(monkeypatch), []
    for source in (MODEL_SOURCE, MODEL_SOURCE.replace("1", "2")):
        study_file = write_study(make_study([notebook.run_cell(source).Net]), tmp_path)
        paths.append(load_models(study_file)["Net"].path)
    assert [path.read_text().split()[-1] for path in paths] == ["1", "2"]


def test_write_study_names_an_imported_class_by_its_file(tmp_path, monkeypatch):
    (tmp_path / "imported_net.py").write_text(MODEL_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    net = importlib.import_module("imported_net").Net
    study_file = write_study(make_study([TGN, {"name": "mine", "class": net}]), tmp_path)
    del sys.modules["imported_net"]
    models = load_models(study_file)
    assert models["tgn"].is_built_in
    assert models["mine"].path == tmp_path / "imported_net.py"


def test_write_study_leaves_out_the_top_level_code_of_a_script(tmp_path):
    (tmp_path / "script.py").write_text(
        f"import pathlib\nfrom dygbench.api.study_writer import write_study\n{MODEL_SOURCE}"
        "write_study({'datasets': 'uci_sample', 'models': Net}, pathlib.Path.cwd())\n"
    )
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    source = load_models(tmp_path / "results/inputs/study/study.yaml")["Net"].path.read_text()
    assert "depth = 1" in source
    assert "write_study" not in source


def test_write_study_resolves_paths_so_that_the_directory_can_move(tmp_path, monkeypatch):
    root = tmp_path / "project"
    root.mkdir()
    (root / "net.py").write_text(MODEL_SOURCE)
    monkeypatch.chdir(tmp_path)
    models, grids = [{"name": "net", "class": "project/net.py:Net"}], {"lr": np.array([0.1, 1e-5])}
    study_file = write_study(make_study(models, "calls.csv", grids={"net": grids}), root)
    moved = root.move(tmp_path / "moved")
    experiment = load_plan(moved / study_file.relative_to(root)).cells[0]
    assert experiment.model.path == moved / "net.py"
    assert experiment.dataset.data_dir == moved / "data"
    assert experiment.dataset.source.path == tmp_path / "calls.csv"
    assert experiment.grid["lr"] == [1e-5, 0.1]


def test_write_study_rejects_a_model_instance(tmp_path):
    with pytest.raises(StudyError, match=r"models\[0\].* type ReLU"):
        write_study(make_study([torch.nn.ReLU()]), tmp_path)
