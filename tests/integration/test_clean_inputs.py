"""`dygbench clean` on the files that the API writes to `results/inputs/`."""

import shutil

import pandas as pd
import pytest
from helpers.projects import STUDY, Project

from dygbench.api.study_writer import write_study


def write_frame_study(root, num_rows):
    """The data file of a study that is given a data frame."""
    frame = pd.read_csv(root / "calls.csv")[:num_rows]
    dataset = {"name": "calls", "kind": "events", "path": frame}
    study = STUDY | {"name": "api", "datasets": [dataset], "models": []}
    before = set(root.glob("results/inputs/api/data/*"))
    write_study(study | {"protocol": {"hard_negatives": False}}, root)
    [path] = set(root.glob("results/inputs/api/data/*")) - before
    return path


@pytest.mark.parametrize("is_symlink", [False, True])
def test_clean_keeps_only_the_inputs_of_a_named_study(call, fresh, tmp_path, is_symlink):
    if is_symlink:
        (tmp_path / "scratch").mkdir()
        (fresh.directory / "results").symlink_to(tmp_path / "scratch")
    old, new = (write_frame_study(fresh.directory, count) for count in (500, 600))
    call(fresh, "clean results/inputs/api/study.yaml --yes")
    assert (old.exists(), new.exists()) == (False, True)
    call(fresh, "clean study.yaml --yes")
    assert not (fresh.directory / "results/inputs").exists()


def test_clean_keeps_the_inputs_of_a_report_and_of_its_study_file(call, fresh):
    root = fresh.directory
    unused, reported = (write_frame_study(root, count) for count in (400, 500))
    project = Project(root, "api", "results/inputs/api/study.yaml")
    project.run_pending_jobs(report=True)
    latest = write_frame_study(root, 600)
    shutil.rmtree(project.results)  # the report's archive remains
    call(fresh, "clean study.yaml --yes")
    assert [path.exists() for path in (unused, reported, latest)] == [False, True, True]
    assert project.study.exists()


def test_clean_keeps_a_users_files_among_the_inputs(call, fresh):
    data = write_frame_study(fresh.directory, 500)
    directory = data.parents[1]
    (directory / "models/__pycache__").mkdir(parents=True)
    generated = ["models/Net_0123abcd.py", "models/__pycache__/Net_0123abcd.cpython-314.pyc"]
    handwritten = ["variant.yaml", "data/raw.csv", "models/layers.py", "../notes.txt"]
    for name in generated + handwritten:
        (directory / name).touch()
    call(fresh, "clean study.yaml --yes")
    assert not data.exists()
    assert [name for name in generated + handwritten if (directory / name).exists()] == handwritten


def test_clean_keeps_the_inputs_in_a_linked_study_directory(call, fresh, tmp_path):
    old, new = (write_frame_study(fresh.directory, count) for count in (500, 600))
    link = new.parents[1]
    link.symlink_to(link.rename(tmp_path / "scratch"))
    (link / "study.yaml").write_text(
        f"datasets: [{{name: calls, kind: events, path: data/{new.name}}}]\nmodels: []"
    )
    call(fresh, "clean results/inputs/api/study.yaml --yes")
    assert (old.exists(), new.exists()) == (False, True)
