"""The `prepare` step: split and scale a data set, and prepare the targets of its task."""

from collections.abc import Callable
from pathlib import Path

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import (
    Array,
    EventData,
    LabeledEventData,
    SeriesData,
    SnapshotData,
    TemporalGraph,
)
from dygbench.data.events import prepare_events
from dygbench.data.folds import cut_to_fold
from dygbench.data.prepared import DatasetMetadata, PreparedData
from dygbench.data.series import prepare_series
from dygbench.data.snapshots import prepare_snapshots

_PREPARERS: dict[type, Callable[..., tuple[DatasetMetadata, dict[str, Array]]]] = {
    SeriesData: prepare_series,
    SnapshotData: prepare_snapshots,
    EventData: prepare_events,
    LabeledEventData: prepare_events,
}


def prepare_graph(
    raw: TemporalGraph,
    dataset: DatasetConfig,
    directory: Path | None = None,
    checksums: dict[str, str] | None = None,
    official: bool = False,
    reference: PreparedData | None = None,
    columns: dict[str, dict[str, str]] | None = None,
    notes: list[str] | None = None,
) -> PreparedData:
    """Prepare `raw` under the settings of `dataset`.

    `checksums`, `official`, `columns` and `notes` are stored in the metadata as given.

    Args:
        directory: Where the result is stored. With None, it stays in memory.
        reference: A trained model's data, whose split boundaries and scalers then apply.
    """
    if reference is None:
        raw, dataset = cut_to_fold(raw, dataset)
    metadata, arrays = _PREPARERS[type(raw)](raw, dataset, reference)
    provenance = {"checksums": checksums or {}, "official": official}
    metadata = metadata.model_copy(
        update=provenance | {"columns": columns or {}, "notes": notes or []}
    )
    if directory is None:
        return PreparedData.from_arrays(metadata, arrays, raw.node_ids)
    return PreparedData.write(directory, metadata, arrays, raw.node_ids)
