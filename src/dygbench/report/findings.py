"""Findings: automatic checks of one data set's results, as sentences."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from dygbench.report import captions, literature, paper
from dygbench.report.formatting import (
    NumberFormat,
    format_count,
    format_hyperparameter_value,
    format_list,
    format_metric_header,
    format_metric_label,
)
from dygbench.report.interval_table import describe_interval_gaps
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.report.statistics import DatasetStatistics, EvidenceLimit
from dygbench.report.verdicts import classify_pair, classify_pairs
from dygbench.search.selection import ConfigResult

# Scores this close to chance level are reported regardless of their variance across seeds.
CHANCE_TOLERANCE = 0.02
MIN_SEEDS = 3
_LIMIT_DESCRIPTIONS: dict[EvidenceLimit | None, str] = {
    "seeds": "the scores vary too much across seeds",
    "time": "the difference varies too much over the test period",
    "sign": "the pooled difference and that of typical time bins have opposite signs",
    None: "the difference varies too much across seeds or over the test period",
}


def list_findings(results: DatasetResults, statistics: DatasetStatistics) -> list[str]:
    """The sentences of every check that applies to the data set."""
    sentences = [
        *_describe_missing_results(results, statistics),
        *_compare_with_baselines(results, statistics),
        *_explain_inconclusive(results, statistics),
        *_compare_with_chance(results, statistics),
        *_describe_unconverged_runs(results),
        *_describe_grid_boundaries(results),
        *_describe_dropped_configs(results),
        captions.describe_short_test_period(statistics),
        *describe_interval_gaps(results, statistics.forecasts),
    ]
    if statistics.differences and (labels := [r.label for r in results if _has_few_seeds(r)]):
        sentences.append(
            f"Fewer than {MIN_SEEDS} seeds give an unreliable variance estimate for "
            f"{format_list(labels)}: a significant difference may be a false positive."
        )
    if reason := paper.explain_paper_mismatch(results):
        sentences.append(f"The scores are not compared with the paper's, because {reason}.")
    if reason := literature.explain_literature_mismatch(results):
        sentences.append(f"The published figures are not shown, because {reason}.")
    return [sentence for sentence in sentences if sentence]


def _describe_missing_results(
    results: DatasetResults, statistics: DatasetStatistics
) -> Iterator[str]:
    if missing := [r.label for r in results if r.gap == "missing"]:
        yield f"Not finished, so not compared: {format_list(missing)}."
    if rejected := [r.label for r in results if r.gap == "rejected"]:
        yield f"Rejected by the leak check, so not compared: {format_list(rejected)}."
    yield captions.describe_missing_predictions(results, statistics)


def _compare_with_baselines(
    results: DatasetResults, statistics: DatasetStatistics
) -> Iterator[str]:
    metric = results.metric
    models = results.rank_results(metric, baseline=False)
    baselines = results.rank_results(metric, baseline=True)
    if not models or not baselines:
        return
    model, baseline, best = models[0], baselines[0], results.rank_results(metric)[0]
    scores = (
        f"{format_metric_label(metric)} {_format_mean(results, model)} for {model.label} "
        f"against {_format_mean(results, baseline)} for {baseline.label}"
    )
    if best.compute_mean(metric) == baseline.compute_mean(metric):
        yield f"No model outperforms the best baseline: {scores}."
        return
    pair = classify_pair(results, statistics, metric, model, baseline)
    if pair and pair.verdict != "significant":
        yield (
            f"The best model is not significantly better than the best baseline: {scores} "
            f"({pair.verdict}, p = {pair.difference.p_value:.2f})."
        )
    order = [result.name for result in results.rank_results(metric)]
    if outperformed := [
        r.label for r in models if order.index(r.name) > order.index(baseline.name)
    ]:
        yield f"The baseline {baseline.label} outperforms {format_list(outperformed)}."


def _explain_inconclusive(results: DatasetResults, statistics: DatasetStatistics) -> Iterator[str]:
    metric = results.metric
    if not (ranked := results.rank_results(metric)):
        return
    best, labels_by_limit = ranked[0], defaultdict(list)
    for pair in classify_pairs(results, statistics, metric, best):
        if pair.verdict == "inconclusive":
            labels_by_limit[pair.difference.limited_by].append(
                f"{pair.worse.label} ({_format_mean(results, pair.worse)}, "
                f"p = {pair.difference.p_value:.2f})"
            )
    for limit, labels in labels_by_limit.items():
        yield (
            f"The comparison with {best.label} ({format_metric_label(metric)} "
            f"{_format_mean(results, best)}) is inconclusive, not a tie, "
            f"for {format_list(labels)}: {_LIMIT_DESCRIPTIONS[limit]}."
        )


def _format_mean(results: DatasetResults, result: ExperimentResult) -> str:
    """The mean test score of `result` in the selection metric."""
    number_format = NumberFormat.from_metric(results, results.metric)
    return number_format.format_value(result.compute_mean(results.metric))


def _compare_with_chance(results: DatasetResults, statistics: DatasetStatistics) -> Iterator[str]:
    definition = results.dataset.task_spec.load_definition()
    for metric, level in definition.get_chance_levels(statistics.classes).items():
        number_format = NumberFormat.from_metric(results, metric)
        near_chance, uncertain = [], []
        for result in results.rank_results(metric, baseline=False):
            mean, std = result.compute_mean(metric), result.compute_std(metric)
            if mean - level <= CHANCE_TOLERANCE:
                near_chance.append(f"{result.label} ({number_format.format_value(mean)})")
            elif mean - level <= 2 * std / math.sqrt(len(result.get_scores(metric))):
                cell = number_format.make_cell(mean, std)
                uncertain.append(f"{result.label} ({cell.text} \N{PLUS-MINUS SIGN} {cell.spread})")
        header, chance_text = format_metric_header(metric), number_format.format_value(level)
        if near_chance:
            yield (
                f"{header} is below chance ({chance_text}) or within {100 * CHANCE_TOLERANCE:g} "
                f"percentage points of it for {format_list(near_chance)}."
            )
        if uncertain:
            yield (
                f"{header} is above chance ({chance_text}) on average, but by less than two "
                f"standard errors across seeds, for {format_list(uncertain)}."
            )


def _describe_unconverged_runs(results: DatasetResults) -> Iterator[str]:
    if capped := _format_counts(results, lambda r: (r.num_capped, len(r.runs))):
        limits = {r.experiment.dataset.training.max_epochs for r in results if r.num_capped}
        *lower_limits, highest_limit = sorted(limits)
        limit = " or ".join([*map(str, lower_limits), format_count(highest_limit, "epoch")])
        yield f"Runs reached the limit of {limit} and may improve with more: {capped}."
    if diverged := _format_counts(results, lambda r: (r.num_diverged, len(r.runs))):
        yield f"Assessed runs diverged and are excluded from the means: {diverged}."
    if excluded := _format_config_counts(results, lambda config: config.validation is None):
        yield f"Configurations were excluded from selection because a seed diverged: {excluded}."


def _describe_dropped_configs(results: DatasetResults) -> Iterator[str]:
    if dropped := _format_config_counts(results, lambda config: config.is_dropped):
        yield (
            "Halving dropped configurations early, which may include slowly converging ones. The "
            f"sensitivity tables use their scores at the time of dropping: {dropped}."
        )


def _format_counts(
    results: DatasetResults, count: Callable[[ExperimentResult], tuple[int, int]]
) -> str:
    """Such as "TGN (1 of 3)", from `count`'s (matches, total). Empty if nothing matches."""
    counts = [(result.label, *count(result)) for result in results]
    items = [f"{label} ({matches} of {total})" for label, matches, total in counts if matches]
    return format_list(items) if items else ""


def _format_config_counts(
    results: DatasetResults, predicate: Callable[[ConfigResult], bool]
) -> str:
    return _format_counts(
        results, lambda r: (sum(map(predicate, r.configurations)), len(r.configurations))
    )


def _describe_grid_boundaries(results: DatasetResults) -> Iterator[str]:
    at_boundary, two_valued = [], []
    for result in results:
        descriptions, two_valued_names = [], []
        for name, value in result.best_config.items():
            grid_values = sorted(
                {v for v in result.experiment.grid[name] if isinstance(v, int | float)}
            )
            # A grid cannot be extended below 1 for a count, or below 0 for a rate.
            is_lower_bound = value == 0 or (value == 1 and isinstance(value, int))
            if len(grid_values) == 2:
                two_valued_names.append(name)
            elif len(grid_values) > 2 and (
                value == grid_values[-1] or (value == grid_values[0] and not is_lower_bound)
            ):
                extreme = "largest" if value == grid_values[-1] else "smallest"
                descriptions.append(f"{name} = {format_hyperparameter_value(value)}, the {extreme}")
        if descriptions:
            at_boundary.append(f"{result.label} ({'; '.join(descriptions)})")
        if two_valued_names and not result.experiment.model.rule:
            two_valued.append(f"{result.label} ({', '.join(two_valued_names)})")
    if at_boundary:
        yield (
            "The selected value is at the boundary of its grid; a wider grid may improve the "
            f"score: {format_list(at_boundary)}."
        )
    if two_valued:
        yield (
            "With only two values in the grid, the selected one is always at its boundary: "
            f"{format_list(two_valued)}."
        )


def _has_few_seeds(result: ExperimentResult) -> bool:
    return not result.experiment.model.is_deterministic and 0 < len(result.scored) < MIN_SEEDS
