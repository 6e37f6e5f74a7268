import re

import pandas as pd
from helpers.reports import (
    find_experiment,
    generate_link_study,
    read_findings,
    read_latex_row,
    set_scores,
)

from dygbench.evaluation.records import AssessOutput, SelectedConfig


def test_list_findings_reports_each_problem(tmp_path, build_report):
    status = {"jodie": "capped", "tgn": "diverged"}
    plan, paths = generate_link_study(
        tmp_path, ("jodie", "tgn", "dyrep"), noise={"jodie": 300, "tgn": 4}, status=status
    )
    empty_assessment = AssessOutput(selection=SelectedConfig(architecture=None), runs=[])
    paths.get_assessment_path(find_experiment(plan, "dyrep")).write_text(
        empty_assessment.model_dump_json()
    )
    directory = build_report(plan, paths)
    for expected in (
        "No model outperforms the best baseline",
        "AUROC is below chance (50.00) or within 2 percentage points of it for JODIE (",
        "may improve with more: JODIE (1 of 3).",
        "excluded from the means: TGN (1 of 3).",
        "JODIE (dim = 8, the largest)",
        "always at its boundary: TGN (gnn_ratio, layers).",
    ):
        assert expected in read_findings(directory)
    assert r"\dagger" in read_latex_row(directory, "JODIE")[0]
    assert r"\ddagger" in read_latex_row(directory, "TGN")[0]
    assert read_latex_row(directory, "DyRep")[0] == "diverged"
    assert set(pd.read_csv(directory / "results.csv").query("model == 'tgn'").seeds) == {2}


def test_list_findings_reports_no_problem_for_a_regular_study(tmp_path, build_report):
    text = read_findings(build_report(*generate_link_study(tmp_path)))
    assert not re.search("baseline|chance|limit of|diverged|too short|Not finished|Rejected", text)


def test_list_findings_distinguishes_a_variable_score_from_chance(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path)
    set_scores(plan, paths, "tgn", "auroc", [0.45, 0.589, 0.728])
    text = read_findings(build_report(plan, paths))
    assert "less than two standard errors across seeds, for TGN (58.90 ± 13.90)" in text
    assert "below chance" not in text
