"""Caption sentences that depend on the link settings of a protocol."""

from dygbench.data.ranking import RANKED_CANDIDATES
from dygbench.report.formatting import format_list
from dygbench.report.results import DatasetResults


def describe_history(results: DatasetResults) -> str:
    """Which models see the earlier events of their own batch. Empty under `standard`'s rules."""
    protocol = results.dataset.protocol
    if protocol.history == "batch":
        is_expected = protocol.event_negatives in ("dyglib", "tgb")  # published entries vary
        return "All models see only whole earlier batches." * is_expected
    labels = [result.label for result in results if not result.experiment.model.query_history]
    text = "The history reaches up to each query's time"
    return (
        f"{text}; only whole earlier batches for {format_list(labels)}." if labels else f"{text}."
    )


def describe_historical_negatives(results: DatasetResults) -> str:
    if results.dataset.protocol.event_negatives == "dyglib":
        return "Hist.: the negatives are earlier pairs that do not occur in the batch."
    return "Hist.: the negatives are earlier destinations of the source."


def describe_ranking(results: DatasetResults) -> str:
    statistics = results.metadata.statistics if results.metadata else {}
    count = int(statistics.get("ranked_candidates", RANKED_CANDIDATES))
    origin = {"all": ": all other destinations", "listed": ": TGB's lists"}
    return (
        f"MRR ranks each link among up to {count:,} negatives"
        f"{origin.get(str(statistics.get('ranking')), '')}."
    )
