"""Expands a data set with `folds: N` to one `DatasetConfig` per fold."""

from dygbench.config.plan import FOLD_SUFFIX, DatasetConfig
from dygbench.errors import StudyError


def expand_folds(location: str, dataset: DatasetConfig, num_folds: int) -> list[DatasetConfig]:
    """The folds in time order. The last keeps the name of `dataset`, since its models are used.

    Args:
        location: The entry's key path in the study, for error messages.
    """
    if num_folds == 1:
        return [dataset]
    if conflict := _describe_conflict(dataset):
        raise StudyError(f"{location}.folds: {conflict}. Use `protocol: standard`.")
    names = [*(f"{dataset.name}{FOLD_SUFFIX}{fold}" for fold in range(1, num_folds)), dataset.name]
    return [
        dataset.model_copy(update={"name": name, "folds": num_folds, "fold": fold})
        for fold, name in enumerate(names, 1)
    ]


def _describe_conflict(dataset: DatasetConfig) -> str | None:
    protocol = dataset.protocol
    has_event_negatives = dataset.kind_spec.is_stream and not dataset.task_spec.has_node_labels
    if has_event_negatives and protocol.event_negatives in ("dyglib", "tgb"):
        return f"the negatives of `{protocol.event_negatives}` are defined for one fixed split"
    if protocol.targets == "published" and dataset.published.targets == "keep_last_step":
        return "`targets: published` repeats the last step, which would overlap the next fold"
    return None
