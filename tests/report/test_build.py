import re

import pandas as pd
import pytest
from helpers.generated_studies import generate_study
from helpers.reports import (
    find_experiment,
    generate_link_study,
    read_findings,
    read_latex_row,
    read_summary,
)

from dygbench.report.build import write_report
from dygbench.report.statistics import write_statistics
from dygbench.report.study_records import ExperimentRecords, collect_records


def test_write_report_writes_every_table_as_csv_and_latex(wide_report):
    names = {path.stem for path in (wide_report / "tables").glob("*.tex")}
    assert names == {path.stem for path in (wide_report / "tables").glob("*.csv")}
    assert {name.split("_")[0] for name in names} == {
        *("scores", "metrics", "steps", "differences", "ranks", "paper", "intervals"),
        *("grids", "selected", "sensitivity", "stability", "cost", "data"),
    }
    assert set(re.findall(r"tables/(.*)\.tex", (wide_report / "tables.tex").read_text())) == names


def test_write_report_marks_absent_stale_and_corrupt_records_as_missing(tmp_path, build_report):
    plan, paths = generate_link_study(
        tmp_path, ("jodie", "tgn", "dyrep", "tgat"), noise={"tgn": 0.1}
    )
    write_statistics(plan, "calls", paths)
    paths.get_assessment_path(find_experiment(plan, "jodie")).unlink()
    paths.get_assessment_path(find_experiment(plan, "dyrep")).write_text('{"selec')
    directory = build_report(
        plan, paths, stale=[paths.get_assessment_path(find_experiment(plan, "tgn"))]
    )
    assert [read_latex_row(directory, label)[0] for label in ("JODIE", "TGN", "DyRep")] == [
        "missing"
    ] * 3
    assert read_latex_row(directory, "TGAT")[0].startswith(r"\textbf")
    for name in ("results", "runs", "differences"):
        assert not {"jodie", "tgn", "dyrep"} & set(pd.read_csv(directory / f"{name}.csv").model)
    assert "Not finished, so not compared: JODIE, TGN and DyRep" in read_findings(directory)
    assert f"3 of its {len(plan.cells)} results are missing" in read_summary(directory)


def test_write_report_accepts_a_study_without_results(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path)
    directory = build_report(plan, paths, stale=paths.folder.rglob("*.json"))
    assert pd.read_csv(directory / "results.csv").empty
    assert read_latex_row(directory, "TGN")[0].startswith("missing")


def test_write_report_has_no_files_of_a_removed_dataset(tmp_path, build_report):
    assert list(
        build_report(*generate_link_study(tmp_path, datasets=("calls", "mail"))).rglob("*mail*")
    )
    assert not list(build_report(*generate_link_study(tmp_path)).rglob("*mail*"))


def write_report_with_rejected_models(root, models):
    """A report with figures and the paper's scores, in which `models` failed the leak check."""
    grid = {"dim": [2, 4], "lr": [0.01, 0.1], "weight_decay": [0]}
    content = {
        "protocol": "published",
        "datasets": ["montevideo"],
        "models": ["dcrnn", "tgcn"],
        "grids": {"dcrnn": grid, "tgcn": grid},
        "seeds": {"selection": 1, "assessment": 3},
    }
    plan, paths = generate_study(root, content, noise={"dcrnn": 0.1})
    write_statistics(plan, "montevideo", paths)  # includes the runs from before the rejection
    records = collect_records(plan, paths)
    for model in models:
        leak = f"{model} fails the leak check. It reads <future> x_t."
        records.datasets["montevideo"].cells[model] = ExperimentRecords(leak=leak)
    write_report(records, paths, paths.report)
    return paths.report


@pytest.fixture(scope="module")
def rejected_report(tmp_path_factory):
    return write_report_with_rejected_models(tmp_path_factory.mktemp("rejected"), ["dcrnn"])


def test_write_report_marks_or_omits_a_rejected_model_in_every_table(rejected_report):
    sources = {path.stem: path.read_text() for path in rejected_report.glob("tables/*.tex")}
    marked = {
        *("scores_series_node_regression", "metrics_montevideo", "paper_montevideo"),
        *("selected_series", "cost_series"),
    }
    omitted = {
        "differences_montevideo",
        "intervals_montevideo",
        "ranks",
        "sensitivity_series",
        "stability_series",
    }
    assert set(sources) == {*marked, *omitted, "grids_series", "data_series"}
    for name in marked:
        assert "rejected" in " ".join(read_latex_row(rejected_report, "DCRNN", name)), name
        assert "Rejected: the model failed the leak check." in sources[name], name
    for name in omitted:
        assert "DCRNN" not in sources[name] and "GCN" in sources[name], name
    assert "DCRNN" in sources["grids_series"]
    scores = pd.read_csv(rejected_report / "tables/metrics_montevideo.csv", index_col="Model")
    assert scores.loc["DCRNN"].isna().all()
    for name in ("results", "runs", "trials", "differences"):
        source = (rejected_report / f"{name}.csv").read_text()
        assert "dcrnn" not in source and "tgcn" in source, name


def test_write_report_explains_a_rejected_model(rejected_report):
    findings = read_findings(rejected_report)
    assert "Rejected by the leak check, so not compared: DCRNN." in findings
    assert findings.count("DCRNN") == 1
    page = (rejected_report / "index.html").read_text()
    assert '"warning">Rejected: dcrnn fails the leak check. It reads &lt;future&gt;' in page
    summary = read_summary(rejected_report)
    assert re.search(r"^DCRNN +rejected +rejected$", summary, re.MULTILINE)
    assert "Rejected: dcrnn fails the leak check." in summary
    assert "not finished" not in (page + summary).lower()


def test_write_report_omits_a_rejected_model_from_the_figures(rejected_report):
    figures = [path.read_text() for path in rejected_report.glob("figures/*.svg")]
    assert len(figures) == 6
    assert all("GCN" in svg and "DCRNN" not in svg for svg in figures)


def test_write_report_accepts_a_study_whose_models_are_all_rejected(tmp_path):
    directory = write_report_with_rejected_models(tmp_path, ["dcrnn", "tgcn"])
    assert "so not compared: DCRNN and T" in read_findings(directory)
    figures = [path.read_text() for path in directory.glob("figures/*.svg")]
    assert figures and not any("GCN" in svg or "DCRNN" in svg for svg in figures)
    assert not list(directory.glob("figures/curves_*"))
