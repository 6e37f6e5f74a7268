import html
import json
import shutil

import pandas as pd
import pytest
from helpers.generated_studies import generate_study, make_dataset_entry
from helpers.reports import compile_latex, needs_latex, read_findings

from dygbench.config.catalog import load_catalog
from dygbench.config.planning import build_plan
from dygbench.errors import StudyError
from dygbench.pipeline.jobs import JobGraph
from dygbench.pipeline.publishing import update_report
from dygbench.report import build, literature
from dygbench.report.results import build_dataset_results
from dygbench.report.study_records import collect_records, write_archive

SEEDS = {"selection": 1, "assessment": 2}
CAPTION = r"50% of <b>x_1</b> & \input{/dev/null} $}#^~ \\ ] [1]?"
MSE_LABEL = "\N{LEFT DOUBLE QUOTATION MARK}MSE\N{RIGHT DOUBLE QUOTATION MARK} \N{DOWNWARDS ARROW}"
TABLES = [
    {
        "name": "main",
        "caption": CAPTION,
        "models": ["node_median", "stid"],
        "datasets": ["south", "north"],
        "metrics": "mse",
        "labels": {"stid": "<i>Ours</i> 100%", "south": "S & W", "mse": MSE_LABEL},
    },
    {"name": "by_dataset", "rows": "datasets", "models": "stid", "metrics": ["mae", "rmse"]},
    {"name": "typos", "models": ["stdi"], "metrics": ["mae", "mea"], "labels": {"nort": "N"}},
]
CUSTOM_STUDY = {
    "datasets": [make_dataset_entry(name, "series") for name in ("north", "south")],
    "models": ["stid"],
    "seeds": SEEDS,
}


def read_table(directory, name, index="Model"):
    return pd.read_csv(directory / f"tables/{name}.csv", index_col=index)


def generate_traffic_study(root, entry=None, official=True, **study):
    content = {"protocol": "traffic", "models": ["stid"], "seeds": SEEDS, **study}
    content["datasets"] = [{"name": "pems08", **(entry or {})}]
    return generate_study(root, content, num_steps=60, official=official)


@pytest.fixture(scope="module")
def custom_report(tmp_path_factory):
    """The study ran without `report`; the key is added afterward, as `dygbench report` sees it."""
    root = tmp_path_factory.mktemp("custom")
    plan, paths = generate_study(root, CUSTOM_STUDY, noise={"last_value": 0.01}, num_steps=60)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(build, "iter_figures", lambda results, statistics: [])
        paths.report.mkdir(parents=True)
        write_archive(collect_records(plan, paths), paths.report, root)
        update_report(paths, build_plan(CUSTOM_STUDY | {"report": {"tables": TABLES}}, root))
    return paths.report


def test_custom_table_has_the_listed_rows_and_columns_in_order(custom_report):
    table = read_table(custom_report, "custom_main")
    assert list(table.index) == ["Node median", "<i>Ours</i> 100%"]
    assert list(table.columns[::2]) == [f"{MSE_LABEL} S & W", f"{MSE_LABEL} north"]
    results = pd.read_csv(custom_report / "results.csv", index_col=["dataset", "model", "metric"])
    assert table.iloc[1, :2].tolist() == results.loc["south", "stid", "mse"].iloc[:2].tolist()


def test_custom_table_can_have_a_row_per_dataset(custom_report):
    table = read_table(custom_report, "custom_by_dataset", ["Metric", "Data set"])
    scores = read_table(custom_report, "metrics_south")
    assert list(table.columns) == ["STID", "STID std"]
    assert table.loc[("RMSE", "south"), "STID"] == scores.loc["STID", "RMSE"]


def test_custom_table_marks_the_best_of_its_own_rows(custom_report):
    lines = (custom_report / "tables/custom_main.tex").read_text().splitlines()
    assert [line.count(r"\textbf") for line in lines if "Ours" in line] == [2]


def test_custom_caption_replaces_the_generated_one_only_in_latex(custom_report):
    assert "Protocol" not in (custom_report / "tables/custom_main.tex").read_text()
    page = (custom_report / "index.html").read_text()
    section = page.split("<h2>Custom tables</h2>")[1].split("custom_main.tex")[0]
    assert "Protocol standard" in section
    assert CAPTION in html.unescape(section)
    assert "<b>x_1" not in page
    assert "<i>" not in page


@needs_latex
def test_custom_tables_compile(custom_report):
    document = (custom_report / "tables.tex").read_text().split(r"\clearpage")[0]
    (custom_report / "custom.tex").write_text(document + r"\end{document}")
    assert "custom_main" in document
    assert "[U+" not in (custom_report / "tables/custom_main.tex").read_text()
    compile_latex(custom_report, "custom.tex")


def test_custom_table_warns_of_each_unknown_name(custom_report):
    summary = " ".join((custom_report / "summary.txt").read_text().split())
    assert "report.tables[2].models: unknown model `stdi`. Did you mean `stid`?" in summary
    assert "unknown metric `mea`" in summary
    assert "unknown name `nort`" in summary
    assert not (custom_report / "tables/custom_typos.tex").exists()


def test_report_key_changes_only_the_tables_job(tmp_path):
    report = {"tables": TABLES, "compare_unverified": True}
    graphs = [
        JobGraph(build_plan(CUSTOM_STUDY | extra, tmp_path)) for extra in ({}, {"report": report})
    ]
    pairs = zip(*graphs, strict=True)
    assert [old.step for old, new in pairs if old.key != new.key] == ["tables"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([{"name": "../main"}], r"tables\[0\].name: use at most 64 ASCII"),
        ([{"name": "a"}, {"name": "A"}], "`A` is listed twice"),
        ([{"name": "a", "models": ["x", "x"]}], "`x` is listed twice"),
        ([{"name": "a", "captoin": ""}], "Did you mean `caption`"),
        ([{"name": "a", "caption": "x" * 1001}], "at most 1000 characters"),
    ],
)
def test_build_plan_rejects_invalid_tables(tmp_path, tables, message):
    with pytest.raises(StudyError, match=message):
        build_plan(CUSTOM_STUDY | {"report": {"tables": tables}}, tmp_path)


def test_traffic_table_puts_published_rows_below_ours(tmp_path, build_report):
    directory = build_report(*generate_traffic_study(tmp_path, {"clock": "time_of_day"}))
    table = read_table(directory, "traffic_pems08")
    assert list(table.index[:2]) == ["STID", "STID, published"]
    published = table.loc["STID, published"]
    assert published[["Step 3 MAE", "Overall MAE", "Overall MAPE"]].tolist() == [
        13.24,
        14.13,
        0.0925,
    ]
    steps = read_table(directory, "steps_mae_pems08")
    assert table.loc["STID", "Step 6 MAE"] == steps.loc["STID", "Steps ahead 6"]
    source = (directory / "tables/traffic_pems08.tex").read_text()
    assert "BasicTS repository" in source
    assert "targets overlap" in source


@pytest.mark.parametrize(
    ("entry", "official", "accepts_unverified", "reason"),
    [
        ({}, False, False, "not verified to be the catalog's"),
        ({}, False, True, None),
        ({"missing": 0}, False, True, "changes its reader options"),
        ({"split": [0.7, 0.8]}, True, False, "changes its split"),
        ({"protocol": {"covariates": True}}, True, False, "changes its protocol"),
    ],
)
def test_published_models_need_matching_data_and_protocol(
    tmp_path, entry, official, accepts_unverified, reason
):
    report = {"compare_unverified": accepts_unverified}
    plan, paths = generate_traffic_study(tmp_path, entry, official, report=report, models=[])
    records = collect_records(plan, paths).datasets["pems08"]
    results = build_dataset_results(plan, plan.datasets[0], records, paths)
    assert bool(literature.get_published_models(results)) == (reason is None)
    if reason:
        assert reason in literature.explain_literature_mismatch(results)
    else:
        assert "not verified" in literature.describe_data_differences(results)


def test_traffic_table_has_only_our_rows_after_a_mismatch(tmp_path, build_report):
    directory = build_report(*generate_traffic_study(tmp_path, {"horizon": 3}))
    assert not any("published" in name for name in read_table(directory, "traffic_pems08").index)
    assert "not shown, because the study changes its horizon" in read_findings(directory)


def generate_link_report(root, build_report, protocol, names, metrics):
    """Every model gets the score 0.6 in each of `metrics`."""
    content = {"protocol": protocol, "datasets": names, "models": ["tpnet"], "seeds": SEEDS}
    content["grids"] = {"tpnet": {"dim": 8, "lr": 0.01, "weight_decay": 0}}
    plan, paths = generate_study(root, content, num_steps=60)
    for path in map(paths.get_assessment_path, plan.cells):
        assessment = json.loads(path.read_text())
        for run in assessment["runs"]:
            run["test"] |= dict.fromkeys(metrics, 0.6)
        path.write_text(json.dumps(assessment))
    shutil.rmtree(paths.store)  # the generated predictions do not cover `metrics`
    return build_report(plan, paths)


def test_dyglib_tables_have_a_section_per_kind_of_negative(tmp_path, build_report):
    names, metrics = ["uci_messages", "enron"], ["ap_new_node", "ap_historical_new_node"]
    directory = generate_link_report(tmp_path, build_report, "dyglib", names, metrics)
    table = read_table(directory, "dyglib_new_node", ["Metric", "Data set"]).sort_index()
    section = table.loc["Historical negatives"]
    # Network Repository's Enron is not DyGLib's.
    assert list(section.index) == ["Enron", "UCI messages", "UCI messages, published"]
    published = section.loc["UCI messages, published"]
    assert published[["TPNet", "TPNet std", "TCL"]].tolist() == [0.7848, 0.0118, 0.7671]
    assert section.loc["Enron", "TPNet"] == 0.6
    assert "Lu et al." in (directory / "tables/dyglib_transductive.tex").read_text()


def test_tgb_table_is_a_leaderboard(tmp_path, build_report):
    names = ["tgbl_wiki", "tgbl_review"]
    directory = generate_link_report(tmp_path, build_report, "tgb", names, ["mrr"])
    scores = read_table(directory, "tgb_tgbl_wiki").iloc[:, 0]
    assert scores.is_monotonic_decreasing
    assert (scores["TPNet, published"], scores["TPNet"]) == (0.827, 0.6)
    assert "TGN, published" not in read_table(directory, "tgb_tgbl_review").index
    assert "TGB's files of negatives were not used" in read_findings(directory)


def test_literature_scores_name_catalog_entries_once():
    scores = pd.read_csv(literature.LITERATURE_SCORES_FILE)
    assert set(scores["dataset"]) <= load_catalog().keys()
    assert not scores.duplicated(["protocol", "dataset", "model", "metric"]).any()
