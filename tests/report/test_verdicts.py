import pandas as pd
from helpers.generated_studies import generate_study, make_dataset_entry
from helpers.reports import (
    generate_link_study,
    read_findings,
    read_latex_row,
    read_results,
    read_summary,
    store_results,
)

from dygbench.report.figures import iter_figures

MODELS = "jodie", "tgn", "dyrep", "tgat"


def read_verdicts(report_directory, metric, model):
    rows = pd.read_csv(report_directory / "differences.csv")
    rows = rows[(rows.metric == metric) & (rows.model == model)]
    return dict(zip(rows.other, rows.verdict, strict=True))


def test_verdicts_appear_in_every_output_format(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path, MODELS)
    results = [(0.885, 1), (0.88, 0.6), (0.853, 0.01), (0.841, 0.3)]
    store_results(plan, paths, "auroc", dict(zip(MODELS, results, strict=True)))
    directory = build_report(plan, paths)

    expected = {"tgn": "tied", "dyrep": "significant", "tgat": "inconclusive"}
    assert read_verdicts(directory, "auroc", "jodie") == expected
    assert list(pd.read_csv(directory / "differences.csv")) == [
        *("dataset", "metric", "model", "other", "difference", "margin", "p_value", "verdict")
    ]
    table = pd.read_csv(directory / "tables/differences_calls.csv")
    assert list(table["Against the best Verdict"][1:4]) == list(expected.values())

    tied, significant, inconclusive = (
        read_latex_row(directory, m)[0] for m in ("TGN", "DyRep", "TGAT")
    )
    assert tied.startswith(r"\underline{88.00}")
    assert significant.startswith("85.30") and "?" not in significant
    assert inconclusive.startswith("84.10") and inconclusive.endswith(r"\textsuperscript{?}")
    page, summary = (directory / "index.html").read_text(), read_summary(directory)
    assert "<u>88.00</u>" in page and "84.10 <small>±0.00</small><sup>?</sup>" in page
    assert "88.00 ± 0.00 ~" in summary and "84.10 ± 0.00 ?" in summary
    for text in (page, summary, (directory / "tables/scores_events_link.tex").read_text()):
        assert "? inconclusive: not significantly different from the best" in " ".join(text.split())
    assert "is inconclusive, not a tie, for TGAT (84.10, p = 0.30)" in read_findings(directory)

    captioned = next(iter_figures(*read_results(plan, paths)))
    labels = {text.get_position()[1]: text.get_text() for text in captioned.figure.axes[0].texts}
    assert labels == {0: "best", 1: "tied", 3: "inconclusive"}
    assert "Inconclusive: not significantly different" in captioned.caption


def test_classify_pairs_allows_no_tie_behind_a_significantly_worse_model(tmp_path, build_report):
    plan, paths = generate_link_study(tmp_path, MODELS)
    results = [(0.885, 1), (0.884, 0.6), (0.883, 0.01), (0.882, 0.6)]
    store_results(plan, paths, "auroc", dict(zip(MODELS, results, strict=True)))
    verdicts = read_verdicts(build_report(plan, paths), "auroc", "jodie")
    assert verdicts == {"tgn": "tied", "dyrep": "significant", "tgat": "inconclusive"}


def test_classify_pairs_uses_a_relative_tolerance_for_errors(tmp_path, build_report):
    content = {"datasets": [make_dataset_entry("roads", "series")], "models": []}
    plan, paths = generate_study(tmp_path, content)
    results = {
        "last_value": (0.1, 1),
        "autoregression": (0.1019, 0.5),
        "node_median": (0.1021, 0.5),
    }
    store_results(plan, paths, "mae", results)
    verdicts = read_verdicts(build_report(plan, paths), "mae", "last_value")
    assert verdicts == {"autoregression": "tied", "node_median": "inconclusive"}
