"""The study's scores compared with those of Gravina and Bacciu's Tables II, XIII and XIV."""

import csv
from functools import cache
from pathlib import Path

from dygbench.report import captions
from dygbench.report.comparability import describe_unverified_files, explain_mismatch
from dygbench.report.formatting import NumberFormat, format_metric_header
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.report.score_tables import make_model_row, make_score_cell
from dygbench.report.table import BLANK, ReportTable, TableCell, TableColumn
from dygbench.store.paths import slugify_name

# Fractions, not percentages. Elliptic's F1 is omitted: the paper reports 66 to 93 for models at
# chance level, which is possible only for the licit class, and dygbench scores the illicit one.
PAPER_SCORES_FILE = Path(__file__).with_name("paper_scores.csv")
# (mean, std) by model and metric
type PaperScores = dict[str, dict[str, tuple[float, float | None]]]


def explain_paper_mismatch(results: DatasetResults) -> str | None:
    """Why a data set of the paper, run under `published`, is not comparable. Otherwise None."""
    if (
        results.dataset.protocol.base != "published"
        or not _get_paper_scores(results)
        or results.metadata is None
    ):
        return None
    return explain_mismatch(results)


def build_paper_table(results: DatasetResults) -> ReportTable | None:
    """The study's scores, the paper's and their difference. None if they are not comparable."""
    if (
        results.dataset.protocol.base != "published"
        or results.metadata is None
        or explain_paper_mismatch(results)
    ):
        return None
    paper_scores = _get_paper_scores(results)
    comparable = [r for r in results if r.name in paper_scores and r.experiment.model.is_built_in]
    if not comparable:
        return None
    metrics = sorted(paper_scores[comparable[0].name], key=lambda metric: metric != results.metric)
    rows = []
    for result in comparable:
        cells = []
        for metric in metrics:
            mean, std = paper_scores[result.name][metric]
            cells += _make_comparison_cells(results, result, metric, mean, std)
        rows.append(make_model_row(result, cells))
    columns = [
        TableColumn(header, format_metric_header(metric), spread)
        for metric in metrics
        for header, spread in (("Ours", "std"), ("Paper", "std"), ("Difference", ""))
    ]
    notes = [
        "The paper is Gravina and Bacciu's, with five seeds; the difference is ours minus theirs.",
        describe_unverified_files(results),
        captions.describe_seeds([results]),
        captions.describe_method([results]),
        captions.describe_units([results], metrics),
        captions.describe_marks(rows),
    ]
    title = f"{results.label}: test scores compared with the paper's"
    return ReportTable(f"paper_{slugify_name(results.dataset.name)}", title, notes, columns, rows)


def _make_comparison_cells(
    results: DatasetResults, result: ExperimentResult, metric: str, mean: float, std: float | None
) -> list[TableCell]:
    number_format = NumberFormat.from_metric(results, metric)
    difference = (
        number_format.make_cell(result.compute_mean(metric) - mean, sign="+")
        if result.get_scores(metric)
        else BLANK
    )
    return [
        make_score_cell(results, result, metric),
        number_format.make_cell(mean, std),
        difference,
    ]


def _get_paper_scores(results: DatasetResults) -> PaperScores:
    return _load_paper_scores().get(results.dataset.catalogue or "", {})


@cache
def _load_paper_scores() -> dict[str, PaperScores]:
    paper_scores: dict[str, PaperScores] = {}
    for row in csv.DictReader(PAPER_SCORES_FILE.read_text(encoding="utf-8").splitlines()):
        model = paper_scores.setdefault(row["dataset"], {}).setdefault(row["model"], {})
        model[row["metric"]] = float(row["mean"]), float(row["std"]) if row["std"] else None
    return paper_scores
