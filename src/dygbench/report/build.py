"""The `report` step: writes `reports/<study>/` from the records of the finished jobs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dygbench.config.catalog import load_catalog
from dygbench.config.specs import KindSpec
from dygbench.report import console, csv_export, latex, plot_style
from dygbench.report.column_table import build_column_table
from dygbench.report.fact_tables import build_cost_table, build_data_table, collect_environment
from dygbench.report.figures import iter_figures
from dygbench.report.findings import list_findings
from dygbench.report.fold_table import build_fold_table
from dygbench.report.formatting import format_count, format_list
from dygbench.report.html import EmbeddedFigure, ReportSection, render_page
from dygbench.report.interval_table import build_interval_table
from dygbench.report.layout_tables import build_custom_tables, build_protocol_tables
from dygbench.report.paper import build_paper_table
from dygbench.report.results import DatasetResults, list_all_folds
from dygbench.report.score_tables import (
    build_dataset_tables,
    build_headline_tables,
    build_rank_table,
    list_models,
)
from dygbench.report.search_tables import build_search_tables
from dygbench.report.statistics import DatasetStatistics, build_pooled_results, get_statistics
from dygbench.report.study_records import StudyRecords, write_archive
from dygbench.report.table import ReportTable
from dygbench.report.text import render_text
from dygbench.store.paths import StudyPaths, slugify_name
from dygbench.utils.files import write_atomically


def write_report(
    records: StudyRecords, paths: StudyPaths, output_directory: Path, notices: Sequence[str] = ()
) -> None:
    """Write the CSV files, tables, figures, HTML page, summary and archive of a study.

    Args:
        records: The study's plan and results. Missing results are marked as such.
        paths: Locates the prepared data and the stored predictions.
        output_directory: An empty directory.
        notices: Further warnings, shown at the top of the page and at the end of the summary.
    """
    plan = records.plan
    all_results = [
        build_pooled_results(plan, dataset, records.datasets, paths)
        for dataset in plan.datasets
        if dataset.is_last_fold
    ]
    statistics = {
        results.dataset.name: get_statistics(
            results, records.datasets[results.dataset.name].statistics
        )
        for results in all_results
    }
    datasets = records.datasets | {
        name: records.datasets[name].model_copy(update={"statistics": each.model_dump(mode="json")})
        for name, each in statistics.items()
    }
    write_archive(StudyRecords(plan, datasets), output_directory, paths.root)
    for name in ("tables", "figures"):
        (output_directory / name).mkdir()
    csv_export.build_results_csv(all_results).write(output_directory / "results.csv")
    csv_export.build_runs_csv(all_results).write(output_directory / "runs.csv")
    csv_export.build_trials_csv(all_results).write(output_directory / "trials.csv")
    if any(results.folds for results in all_results):
        csv_export.build_folds_csv(all_results).write(output_directory / "folds.csv")
    csv_export.build_differences_csv(all_results, statistics).write(
        output_directory / "differences.csv"
    )

    headline_tables = list(build_headline_tables(all_results, statistics))
    findings = {
        results.label: sentences
        for results in all_results
        if (sentences := list_findings(results, statistics[results.dataset.name]))
    }
    sections = _build_sections(
        all_results, statistics, headline_tables, findings, output_directory / "figures"
    )
    custom_tables, table_warnings = build_custom_tables(plan.report.tables, all_results, statistics)
    if custom_tables:
        sections.insert(0, ReportSection("Custom tables", custom_tables))
    _write_tables(sections, output_directory)

    warnings = [*_list_warnings(all_results), *table_warnings, *notices]
    page = render_page(plan.name, _describe_study(all_results), warnings, sections)
    write_atomically(output_directory / "index.html", page)
    write_atomically(
        output_directory / console.SUMMARY_FILE,
        render_text(headline_tables, warnings, findings),
    )


def _write_tables(sections: list[ReportSection], output_directory: Path) -> None:
    table_directory = output_directory / "tables"
    for section in sections:
        for table in section.tables:
            table.to_csv_table().write(table_directory / f"{table.name}.csv")
            write_atomically(table_directory / f"{table.name}.tex", latex.render_table(table))
    document = latex.render_document([section.tables for section in sections if section.tables])
    write_atomically(output_directory / "tables.tex", document)


def _build_sections(
    all_results: list[DatasetResults],
    statistics: dict[str, DatasetStatistics],
    headline_tables: list[ReportTable],
    findings: dict[str, list[str]],
    figure_directory: Path,
) -> list[ReportSection]:
    by_kind: dict[KindSpec, list[DatasetResults]] = defaultdict(list)
    for results in all_results:
        by_kind[results.dataset.kind_spec].append(results)
    dataset_sections = [
        ReportSection(
            results.label,
            _drop_empty_tables(
                [
                    *build_dataset_tables(results, statistics),
                    build_fold_table(results),
                    build_interval_table(results, statistics[results.dataset.name].forecasts),
                ]
            ),
            _write_figures(results, statistics[results.dataset.name], figure_directory),
        )
        for results in all_results
    ]
    fold_groups = [(kind, list_all_folds(group)) for kind, group in by_kind.items()]
    search_tables = [table for group in by_kind.items() for table in build_search_tables(*group)]
    data_tables = [build_data_table(*group) for group in fold_groups]
    sections = [
        ReportSection("Results", headline_tables),
        ReportSection("Findings", lists=findings),
        ReportSection(
            "Comparison with the paper",
            [table for table in map(build_paper_table, all_results) if table],
        ),
        ReportSection("Protocol tables", list(build_protocol_tables(all_results, statistics))),
        ReportSection("Ranks", _drop_empty_tables([build_rank_table(by_kind)])),
        *dataset_sections,
        ReportSection("Hyperparameters", _drop_empty_tables(search_tables)),
        ReportSection(
            "Cost", _drop_empty_tables([build_cost_table(*group) for group in fold_groups])
        ),
        ReportSection("Data", [*data_tables, *filter(None, [build_column_table(all_results)])]),
        ReportSection("Provenance", lists=_list_provenance(all_results)),
    ]
    return [section for section in sections if section.tables or section.figures or section.lists]


def _drop_empty_tables(tables: Sequence[ReportTable | None]) -> list[ReportTable]:
    return [table for table in tables if table and table.rows]


def _write_figures(
    results: DatasetResults, statistics: DatasetStatistics, output_directory: Path
) -> list[EmbeddedFigure]:
    embedded = []
    with plot_style.use_plot_style():
        for captioned in iter_figures(results, statistics):
            files = {
                suffix: plot_style.encode_figure(captioned.figure, suffix)
                for suffix in ("svg", "pdf")
            }
            for suffix, content in files.items():
                name = f"{captioned.name}_{slugify_name(results.dataset.name)}.{suffix}"
                write_atomically(output_directory / name, content)
            embedded.append(EmbeddedFigure(captioned.title, captioned.caption, files["svg"]))
    return embedded


def _list_provenance(all_results: list[DatasetResults]) -> dict[str, list[str]]:
    lists = {}
    for results in all_results:
        catalog_name = results.dataset.catalogue
        checksums = results.metadata.checksums if results.metadata else {}
        lists[results.label] = [
            *([load_catalog()[catalog_name].citation] if catalog_name else []),
            *(f"{name}: SHA-256 {digest}" for name, digest in checksums.items()),
        ]
    environment = collect_environment(all_results)
    lists["Software and hardware"] = [
        f"{name}: {', '.join(values)}"
        for name, values in environment.items()
        if not name.startswith(("data", "sha256"))  # listed per data set above
    ]
    return {heading: lines for heading, lines in lists.items() if lines}


def _describe_study(all_results: list[DatasetResults]) -> str:
    models = list_models(all_results)
    num_baselines = sum(model.experiment.model.baseline for model in models)
    folds = list_all_folds(all_results)
    num_trials = sum(len(result.trials) for fold in folds for result in fold)
    protocols = sorted({results.dataset.protocol.base for results in all_results})
    return (
        f"{format_count(len(models) - num_baselines, 'model')} and "
        f"{format_count(num_baselines, 'baseline')} on "
        f"{format_count(len(all_results), 'data set')}, "
        f"after {format_count(num_trials, 'selection trial')}. Protocol: {format_list(protocols)}."
    )


def _list_warnings(all_results: list[DatasetResults]) -> list[str]:
    experiments = [result for results in all_results for result in results]
    warnings = list(dict.fromkeys(f"Rejected: {r.leak}" for r in experiments if r.leak))
    if unchecked := sorted({r.name for r in experiments if not r.experiment.model.check_leaks}):
        warnings.append(f"Not checked for leaks (`check_leaks: false`): {format_list(unchecked)}.")
    if num_missing := sum(result.gap == "missing" for result in experiments):
        total = len(experiments)
        warnings.append(
            f"This study is not finished: {num_missing} of its {total} results are missing."
        )
    return warnings
