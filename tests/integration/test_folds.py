from contextlib import chdir
from pathlib import Path

import pytest
from helpers.projects import STUDY, Project
from sklearn.metrics import roc_auc_score

from dygbench.api.results import Results
from dygbench.cli.status import print_status
from dygbench.errors import UserError


def test_folds_run_select_report_and_rerun(tmp_path, capsys):
    project = Project(tmp_path).create_files()
    entry = STUDY["datasets"][0]
    project.edit_study(datasets=[entry | {"folds": 2}], training={"max_epochs": 1})
    project.run_pending_jobs(report=True)
    assert not project.list_pending_jobs()
    assert {path.parent.name for path in project.results.glob("select/*/net.json")} == {
        "calls.fold1",
        "calls",
    }
    with chdir(tmp_path):
        print_status(project.study, Path(), [])
    output = capsys.readouterr().out
    assert "calls, fold 1" in output and "calls, fold 2" in output and "is finished" in output

    results = Results("tiny", tmp_path)
    frame = results.predictions("calls", "net", seed=1000)
    assert frame.time.tolist() == list(range(510, 600))
    assert frame.fold.tolist() == [1] * 45 + [2] * 45
    expected = roc_auc_score([1] * 90 + [0] * 90, [*frame.score, *frame.negative_score])
    runs = results.runs().query("model == 'net' and metric == 'auroc' and seed == 1000")
    assert runs.value.item() == pytest.approx(expected)
    assert set(results.folds().fold) == {1, 2}
    assert results.trained("calls", "net").test_predictions().time.min() == 555
    with pytest.raises(UserError, match="has 2 folds, so no fold 3"):
        results.trained("calls", "net", fold=3)

    # A change of the last event retrains only the last fold.
    first_fold = (project.results / "assess/calls.fold1/net.json").read_bytes()
    rows = (tmp_path / "calls.csv").read_text().splitlines()
    (tmp_path / "calls.csv").write_text("\n".join([*rows[:-1], "0,newcomer,599", ""]))
    assert project.run_pending_jobs()["selection"] == 2
    assert (project.results / "assess/calls.fold1/net.json").read_bytes() == first_fold
