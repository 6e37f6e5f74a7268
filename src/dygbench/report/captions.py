"""Caption sentences: the protocol, seeds, units, significance test and marks of a table."""

from collections import defaultdict
from collections.abc import Callable

from dygbench.config.plan import DatasetConfig, Experiment, TrainingConfig
from dygbench.config.training_options import to_axis_value
from dygbench.evaluation.bootstrap import MIN_BLOCKS, NUM_RESAMPLES, SIGNIFICANCE_LEVEL
from dygbench.evaluation.metrics import is_higher_better
from dygbench.report.formatting import (
    format_count,
    format_hyperparameter_value,
    format_list,
    format_metric_label,
    is_percentage,
)
from dygbench.report.link_captions import (
    describe_historical_negatives,
    describe_history,
    describe_ranking,
)
from dygbench.report.results import DatasetResults, ExperimentResult
from dygbench.report.statistics import DatasetStatistics
from dygbench.report.table import TableRow
from dygbench.report.verdicts import ERROR_TOLERANCE, SCORE_TOLERANCE
from dygbench.search.halving import list_rungs

CAPPED_MARK, DIVERGED_MARK = "\N{DAGGER}", "\N{DOUBLE DAGGER}"
INPUT_MARKS = {"clock": "\N{SECTION SIGN}", "labels": "\N{PILCROW SIGN}"}
INCONCLUSIVE_MARK = "?"
TIE_LEGEND = (
    "tied: not significantly different from the best, and within "
    f"{100 * SCORE_TOLERANCE:g} percentage point of it (errors: {ERROR_TOLERANCE:.0%})"
)
INCONCLUSIVE_LEGEND = (
    "inconclusive: not significantly different from the best, but outside the tolerance for a tie "
    "or ranked below a model that is significantly worse"
)
_MARK_LEGENDS = {
    INCONCLUSIVE_MARK: INCONCLUSIVE_LEGEND,
    CAPPED_MARK: "a run reached the epoch limit",
    DIVERGED_MARK: "a run diverged and is excluded",
    INPUT_MARKS["clock"]: "uses the position in the seasonal period",
    INPUT_MARKS["labels"]: "uses past labels",
}
_GAP_LEGENDS = {
    "missing": "Missing: not finished.",
    "rejected": "Rejected: the model failed the leak check.",
    "diverged": "Diverged: no run has finite scores.",
}


def get_run_marks(result: ExperimentResult) -> str:
    return CAPPED_MARK * bool(result.num_capped) + DIVERGED_MARK * bool(result.num_diverged)


def describe_marks(rows: list[TableRow]) -> str:
    """The legend of the marks and of the placeholders for absent scores that occur in `rows`."""
    cells = [cell for row in rows for cell in (row.header, *row.cells)]
    used_marks = "".join(cell.marks for cell in cells)
    gaps = {cell.text for cell in cells if cell.value is None}
    legends = [
        f"{mark}\N{NO-BREAK SPACE}{legend}."
        for mark, legend in _MARK_LEGENDS.items()
        if mark in used_marks
    ]
    return " ".join(legends + [legend for gap, legend in _GAP_LEGENDS.items() if gap in gaps])


def describe_method(all_results: list[DatasetResults]) -> str:
    """Protocol, seeds and selection metric."""
    describers = (
        _describe_protocol,
        _describe_folds,
        _describe_selection,
        _describe_settings,
        _describe_training,
        describe_history,
        _describe_stateful_models,
        _describe_unscored_links,
    )
    return " ".join(
        filter(None, (describe_per_dataset(all_results, describe) for describe in describers))
    )


def describe_per_dataset(
    all_results: list[DatasetResults], describe: Callable[[DatasetResults], str]
) -> str:
    """Each distinct sentence of `describe`, prefixed with its data sets unless it covers all."""
    labels_by_sentence = defaultdict(list)
    for results in all_results:
        labels_by_sentence[describe(results)].append(results.label)
    return " ".join(
        text
        if len(labels_by_sentence) == 1
        else f"{format_list(labels)}: {text[0].lower()}{text[1:]}"
        for text, labels in labels_by_sentence.items()
        if text
    )


def describe_seeds(all_results: list[DatasetResults]) -> str:
    experiments = [result.experiment for results in all_results for result in results]
    seed_counts = [
        experiment.seeds.assessment
        for experiment in experiments
        if not experiment.model.is_deterministic
    ]
    if not seed_counts:
        return "All models are deterministic and run once."
    suffix = "; deterministic models run once" if len(seed_counts) < len(experiments) else ""
    if seed_counts[0] == 1:
        return f"From 1 seed{suffix}."
    return f"Mean \N{PLUS-MINUS SIGN} standard deviation over {seed_counts[0]} seeds{suffix}."


def describe_units(all_results: list[DatasetResults], metrics: list[str]) -> str:
    sentences = []
    if any(map(is_higher_better, metrics)):
        sentences.append("Scores are in %.")
    if errors := [metric for metric in metrics if not is_higher_better(metric)]:
        regressions = [
            results for results in all_results if results.dataset.task_spec.has_numeric_targets
        ]
        if not all(map(is_percentage, errors)):
            sentences.append(describe_per_dataset(regressions, _describe_error_units))
        if any(map(is_percentage, errors)):
            sentences.append("MAPE is in %, over the non-zero targets.")
    return " ".join(sentences)


def describe_direction(metric: str) -> str:
    return f"{'Higher' if is_higher_better(metric) else 'Lower'} is better."


def describe_variants(all_results: list[DatasetResults], metrics: list[str]) -> str:
    name_parts = {part for metric in metrics for part in metric.split("_")}
    sentences = []
    if "historical" in name_parts:
        sentences.append(describe_per_dataset(all_results, describe_historical_negatives))
        sentences.append(describe_per_dataset(all_results, _describe_historical_share))
    if "inductive" in name_parts:
        sentences.append(
            "Ind.: the negatives are earlier pairs that first occur in the test split."
        )
    if "new" in name_parts:
        sentences.append(
            "New node: a separate pass over the events with a node that training lacks."
        )
    if "unseen" in name_parts:
        sentences.append("Unseen: events with a node that is absent from the training split.")
    if "mrr" in name_parts:
        sentences.append(describe_per_dataset(all_results, describe_ranking))
    return " ".join(filter(None, sentences))


def describe_emphasis(
    all_results: list[DatasetResults], statistics: dict[str, DatasetStatistics]
) -> str:
    """The legend of bold and underlined scores, and why any models were not compared."""
    is_compared = any(statistics[results.dataset.name].differences for results in all_results)
    tied = (
        f"Underlined means {TIE_LEGEND}. "
        f"Significance: bootstrap, family-wise {SIGNIFICANCE_LEVEL:.0%}."
    )
    missing = describe_per_dataset(
        all_results,
        lambda results: describe_missing_predictions(results, statistics[results.dataset.name]),
    )
    short_period_note = describe_per_dataset(
        all_results, lambda results: describe_short_test_period(statistics[results.dataset.name])
    )
    return " ".join(
        filter(None, ["Bold is the best.", tied * is_compared, missing, short_period_note])
    )


def describe_significance_test(statistics: DatasetStatistics) -> str:
    if not statistics.differences:
        return ""
    statistic = (
        "The test uses the differences per time bin, with and without clipping."
        if statistics.uses_current_method
        else "These stored results test the pooled difference, which outages can dominate."
    )
    return (
        f"Differences have simultaneous {1 - SIGNIFICANCE_LEVEL:.0%} intervals and p-values that "
        f"are adjusted over all pairs (max-T), from {NUM_RESAMPLES:,} resamples of "
        f"{statistics.blocks} time blocks, shared by all models, and of each model's seeds. "
        f"{statistic} A difference that is not significant is tied if it is small, else "
        "inconclusive."
    )


def describe_missing_predictions(results: DatasetResults, statistics: DatasetStatistics) -> str:
    if missing := [r.label for r in results if r.name in statistics.lost]:
        return (
            f"Stored predictions are missing or corrupt, so not compared: {format_list(missing)}."
        )
    return ""


def describe_short_test_period(statistics: DatasetStatistics) -> str:
    if not statistics.is_too_short:
        return ""
    return (
        "The test period is too short for a significance test "
        f"({format_count(statistics.blocks, 'time block')}; {MIN_BLOCKS} are required)."
    )


def _describe_protocol(results: DatasetResults) -> str:
    protocol = results.dataset.protocol
    overrides = ", ".join(f"{name} = {value}" for name, value in protocol.get_overrides().items())
    text = f"Protocol {protocol.base}" + (f" with {overrides}" if overrides else "")
    if results.dataset.kind_spec.is_stream:
        text += f", batches of {protocol.batch_size} events"
        if protocol.batch_average and not results.dataset.task_spec.has_node_labels:
            text += " with scores averaged over batches"
    if leaks := _list_protocol_leaks(results.dataset):
        text += f", which uses future information: {format_list(leaks)}"
    return f"{text}."


def _list_protocol_leaks(dataset: DatasetConfig) -> list[str]:
    protocol, kind = dataset.protocol, dataset.kind_spec
    has_negatives = not dataset.task_spec.has_node_labels
    leaks = {
        "targets overlap at the boundaries of the splits": protocol.split_rule == "windows"
        and dataset.horizon > 1,
        "scaling is fitted on test data too": _is_scaled_on_all_splits(dataset),
        "negatives include nodes that appear only later": kind.has_snapshots
        and has_negatives
        and protocol.snapshot_negatives == "uniform",
        "negatives exclude pairs that are linked later": kind.is_stream
        and has_negatives
        and protocol.event_negatives == "never_linked",
        "negatives include nodes that first occur later": kind.is_stream
        and has_negatives
        and protocol.event_negatives in ("dyglib", "tgb"),
        "events with equal timestamps may be in different batches": kind.is_stream
        and not protocol.keep_equal_times,
    }
    return [leak for leak, applies in leaks.items() if applies]


def _describe_folds(results: DatasetResults) -> str:
    if not results.folds:
        return ""
    return f"Pooled over {len(results.folds)} rolling-origin folds, each with its own selection."


def _describe_selection(results: DatasetResults) -> str:
    experiments = [result.experiment for result in results if result.experiment.needs_selection()]
    seed_counts = [
        experiment.seeds.selection
        for experiment in experiments
        if not experiment.model.is_deterministic
    ]
    seed_text = f" over {format_count(seed_counts[0], 'seed')}" if seed_counts else ""
    metric_label = format_metric_label(results.metric)
    return f"Selected by validation {metric_label}{seed_text}{_describe_halving(experiments)}."


def _describe_halving(experiments: list[Experiment]) -> str:
    halved = [experiment for experiment in experiments if experiment.uses_halving()]
    epochs = {
        epoch
        for experiment in halved
        for epoch in list_rungs(experiment.dataset.training, experiment.count_configs())
    }
    if not epochs:
        return ""
    epoch_text = format_list(map(str, sorted(epochs)))
    return f", by successive halving: the best third goes on after epoch {epoch_text}"


def _describe_settings(results: DatasetResults) -> str:
    """The data and training settings that the protocol does not determine."""
    dataset, source = results.dataset, results.dataset.source
    has_custom_split = dataset.split != DatasetConfig.model_fields["split"].default
    has_epoch_limit = dataset.training.max_epochs != TrainingConfig().max_epochs
    candidates = [
        source.first and f"the first {format_count(source.first, 'event')}",
        dataset.lags and format_count(dataset.lags, "input step"),
        dataset.horizon > 1 and f"{dataset.horizon} steps ahead",
        has_custom_split
        and f"a split at {format_list(map(format_hyperparameter_value, dataset.split))}",
        has_epoch_limit and f"at most {format_count(dataset.training.max_epochs, 'epoch')}",
    ]
    phrases = [phrase for phrase in candidates if isinstance(phrase, str)]
    return f"With {format_list(phrases)}." if phrases else ""


def _describe_training(results: DatasetResults) -> str:
    """The training options that are set, and the limits that differ from the data set's."""
    trained = [result for result in results if not result.experiment.model.rule]
    labels_by_text, shared_limits = defaultdict(list), dict(results.dataset.training)
    for result in trained:
        dataset = result.experiment.dataset
        limits = {name: value for name, value in dataset.training if value != shared_limits[name]}
        assignments = [
            f"{name} = {format_hyperparameter_value(to_axis_value(value))}"
            for name, value in (limits | dataset.training_options.get_overrides()).items()
        ]
        if assignments:
            labels_by_text[", ".join(assignments)].append(result.label)
    phrases = [
        text if len(labels) == len(trained) else f"{text} for {format_list(labels)}"
        for text, labels in labels_by_text.items()
    ]
    return f"Trained with {'; '.join(phrases)}." if phrases else ""


def _describe_stateful_models(results: DatasetResults) -> str:
    """Under a split by windows, the trained models that see more than one window."""
    labels = [
        result.label
        for result in results
        if not (result.experiment.model.rule or result.experiment.model.signature.is_windowed)
    ]
    if not labels or results.dataset.protocol.split_rule != "windows":
        return ""
    return f"Trained in time order, with a state across windows: {format_list(labels)}."


def _describe_error_units(results: DatasetResults) -> str:
    dataset = results.dataset
    is_scaled = dataset.protocol.scaling == "training" or _is_scaled_on_all_splits(dataset)
    if dataset.protocol.error_units == "scaled" and is_scaled:
        return "Errors are in standardized units."
    return "Errors are in the target's original units."


def _is_scaled_on_all_splits(dataset: DatasetConfig) -> bool:
    is_requested = (
        dataset.protocol.scaling == "whole_series" and dataset.published.scaling != "none"
    )
    return is_requested and dataset.kind_spec.has_static_graph


def _describe_unscored_links(results: DatasetResults) -> str:
    link_count = (
        int(results.metadata.statistics.get("unscored_links", 0)) if results.metadata else 0
    )
    if not link_count:
        return ""
    return f"Not scored: {format_count(link_count, 'test link')} without a negative candidate."


def _describe_historical_share(results: DatasetResults) -> str:
    share = results.metadata.statistics.get("historical_share") if results.metadata else None
    if share is None:
        return ""
    return f"Such a negative exists for {share:.0%} of the links; the others use a random negative."
