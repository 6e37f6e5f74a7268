"""What a task defines besides its head and loss."""

from abc import ABC, abstractmethod
from typing import Any

from dygbench.config.plan import DatasetConfig
from dygbench.config.specs import TaskSpec
from dygbench.data.containers import Array, EventData, SeriesData, SnapshotData, SplitRanges
from dygbench.data.prepared import PreparedData, PreparedTargets
from dygbench.data.scaling import StandardScaler
from dygbench.evaluation.measures import Arrays, Measure
from dygbench.types import Split


class TaskDefinition(ABC):
    """The targets and the scoring of the task that `spec` registers.

    A subclass implements one `prepare_*_targets` method for each of `spec.kinds`. In those,
    `splits` holds each split's range of input steps, or of batches for events.
    """

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec

    def prepare_series_targets(
        self,
        raw: SeriesData,
        dataset: DatasetConfig,
        splits: SplitRanges,
        values: Array,
        input_scaler: StandardScaler,
    ) -> PreparedTargets:
        """`values` are the unscaled inputs, (step, channel, node)."""
        raise NotImplementedError(f"The task {self.spec.name} is not defined on series.")

    def prepare_snapshot_targets(
        self,
        raw: SnapshotData,
        dataset: DatasetConfig,
        splits: SplitRanges,
        reference: PreparedData | None,
    ) -> PreparedTargets:
        """`reference` is a trained model's data, whose scalers then apply."""
        raise NotImplementedError(f"The task {self.spec.name} is not defined on snapshots.")

    def prepare_event_targets(
        self, raw: EventData, dataset: DatasetConfig, splits: SplitRanges, batch_offsets: Array
    ) -> PreparedTargets:
        """`batch_offsets` is (batch + 1,), the index of each batch's first event."""
        raise NotImplementedError(f"The task {self.spec.name} is not defined on events.")

    def get_snapshot_times(self, raw: SnapshotData, dataset: DatasetConfig) -> Array:
        """(step,) the times of the snapshots, and of any further step that has only targets."""
        return raw.times

    @abstractmethod
    def list_items(self, data: PreparedData, split: Split) -> dict[str, Array]:
        """The scored items of `split` in the order of the predictions, as columns (item,).

        "period" (the input step or the batch) and "time" (of the target) are required.
        """

    def list_metric_names(self, items: Arrays, predictions: Arrays) -> list[str]:
        """Every metric that can be computed from `items` and `predictions`."""
        return list(self.spec.metrics)

    @abstractmethod
    def build_measure(
        self, formula: str, variant: str, items: Arrays, predictions: Arrays
    ) -> Measure:
        """The measure of the metric `<formula>_<variant>`; `variant` may be empty."""

    @abstractmethod
    def build_prediction_columns(
        self, data: PreparedData, items: Arrays, predictions: Arrays, node_ids: list[str]
    ) -> dict[str, Any]:
        """The columns that follow "time" in the data frame of predictions."""

    def get_chance_levels(self, num_classes: int) -> dict[str, float]:
        """The expected score of random predictions, for the metrics that the report checks."""
        return {}


def take_names(names: list[str], indices: Array) -> Any:
    """A pandas string array with the name at each of `indices`; a missing value at -1."""
    import pandas as pd

    return pd.array(names, dtype="str").take(indices, allow_fill=True)
