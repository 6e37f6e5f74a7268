"""Node regression and node classification."""

from typing import Any

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import (
    Array,
    NodeRows,
    SeriesData,
    SnapshotData,
    SplitRanges,
    ptr_to_group_index,
)
from dygbench.data.observations import require_size_limit, require_targets
from dygbench.data.phases import build_phase_arrays
from dygbench.data.prepared import PreparedData, PreparedTargets
from dygbench.data.scaling import StandardScaler
from dygbench.data.scored_items import get_node_targets
from dygbench.errors import DataError
from dygbench.evaluation.measures import (
    EVERY_ROW,
    Arrays,
    ItemLosses,
    Measure,
    Rows,
)
from dygbench.tasks.definitions.base import TaskDefinition, take_names
from dygbench.tasks.definitions.classes import ClassificationDefinition, build_class_columns
from dygbench.types import Split


class NodeTaskDefinition(TaskDefinition):
    """A task with one target per step, channel and node. An item is a known target."""

    def build_labels(self, raw: SnapshotData, dataset: DatasetConfig) -> Array:
        """(step, 1, node) float32, at the step of their observation; NaN where unknown."""
        if raw.labels is None:
            raise DataError(
                f"{dataset.name}: the task {dataset.task} needs `nodes` with a `target`."
            )
        if (raw.classes is not None) != self.spec.has_classes:
            content = "numbers" if raw.classes is None else "classes"
            raise DataError(f"{dataset.name}: its labels are {content}, unfit for {dataset.task}.")
        num_steps, num_nodes = len(raw.times), len(raw.node_ids)
        require_size_limit(dataset.name, num_steps, num_nodes)
        labels = np.full((num_steps, 1, num_nodes), np.nan, np.float32)
        labels[ptr_to_group_index(raw.labels.offsets), 0, raw.labels.node] = raw.labels.values
        return labels

    def list_items(self, data: PreparedData, split: Split) -> dict[str, Array]:
        start, stop = data.metadata.parts[split]
        targets = get_node_targets(data, start, stop, split)
        is_known = ~np.isnan(targets)
        step, offset, channel, node = (index.astype(np.int32) for index in np.nonzero(is_known))
        step += start
        horizon = offset + self.spec.lead
        return {
            "period": step,
            "time": data.times[step + horizon],
            "node": node,
            "horizon": horizon,
            "channel": channel,
            "target": targets[is_known],
        }

    def _build_target_arrays(
        self, raw: SnapshotData, dataset: DatasetConfig, splits: SplitRanges, labels: Array
    ) -> dict[str, Array]:
        """The array "targets", and "exists" if some nodes lack a feature row in some steps."""
        arrays, lead, features = {"targets": labels}, self.spec.lead, raw.features
        is_known = ~np.isnan(labels[:, 0])
        if isinstance(features, NodeRows) and not raw.has_dense_features:
            arrays["exists"] = exists = np.zeros(is_known.shape, bool)
            exists[ptr_to_group_index(features.offsets), features.node] = True
            is_known[lead:] &= exists[: len(exists) - lead]
        if not raw.is_for_inference:
            require_targets(dataset.name, np.asarray(is_known.any(axis=1)), splits, lead)
        return arrays


class NodeRegressionDefinition(NodeTaskDefinition):
    """The prediction is "prediction", (item,), in the units of the targets."""

    def prepare_series_targets(
        self,
        raw: SeriesData,
        dataset: DatasetConfig,
        splits: SplitRanges,
        values: Array,
        input_scaler: StandardScaler,
    ) -> PreparedTargets:
        uses_all_channels = _has_published_targets(dataset, "all_channels")
        channels = list(range(len(raw.channels)) if uses_all_channels else raw.measured)
        targets, scaler = values[:, channels], input_scaler.select_channels(channels)
        is_scaled = dataset.protocol.error_units == "scaled"
        details: dict[str, Any] = {
            "channels": [raw.channels[channel] for channel in channels],
            "period": dataset.period,
        }
        if dataset.protocol.missing_readings == "zero_unscored":
            targets = np.where(targets == 0, np.nan, targets)
            # (channel, 1): what models receive for a missing reading, in the targets' units.
            zeros = np.zeros_like(targets[:1, :, :1])
            details["gap_inputs"] = (scaler.transform(zeros) if is_scaled else zeros)[0].tolist()
        if is_scaled:
            targets, scaler = scaler.transform(targets), StandardScaler.make_identity(len(channels))
        has_target = np.asarray(~np.isnan(targets).all(axis=(1, 2)))
        if not raw.is_for_inference:
            require_targets(dataset.name, has_target, splits, self.spec.lead)
        arrays = {"targets": targets} | scaler.to_arrays("target")
        return PreparedTargets(arrays | build_phase_arrays(raw, dataset, len(targets)), details)

    def get_snapshot_times(self, raw: SnapshotData, dataset: DatasetConfig) -> Array:
        repeats_last_step = _has_published_targets(dataset, "keep_last_step")
        return np.append(raw.times, raw.times[-1]) if repeats_last_step else raw.times

    def prepare_snapshot_targets(
        self,
        raw: SnapshotData,
        dataset: DatasetConfig,
        splits: SplitRanges,
        reference: PreparedData | None,
    ) -> PreparedTargets:
        labels = self.build_labels(raw, dataset)
        if _has_published_targets(dataset, "keep_last_step"):
            labels = np.concatenate([labels, labels[-1:]])
        arrays = self._build_target_arrays(raw, dataset, splits, labels)
        target_scaler = StandardScaler.make_identity()
        if dataset.protocol.scaling == "training":
            training_labels = labels[: splits["train"][1] + self.spec.lead]
            scaler = StandardScaler.fit_or_load("label", training_labels, reference, axes=(0, 2))
            arrays |= scaler.to_arrays("label")
            if dataset.protocol.error_units == "original":
                target_scaler = scaler
            else:
                arrays["targets"] = scaler.transform(labels)
        arrays |= target_scaler.to_arrays("target") | build_phase_arrays(raw, dataset, len(labels))
        details = {"channels": [dataset.source.target or "label"], "period": dataset.period}
        return PreparedTargets(arrays, details)

    def list_metric_names(self, items: Arrays, predictions: Arrays) -> list[str]:
        names, horizon = list(self.spec.metrics), int(items["horizon"].max(initial=1))
        if horizon > 1:
            steps = range(1, horizon + 1)
            names.append("mape")
            names += [f"{name}_h{step}" for step in steps for name in ("mae", "rmse", "mape")]
        return names

    def build_measure(
        self, formula: str, variant: str, items: Arrays, predictions: Arrays
    ) -> Measure:
        rows: Rows = EVERY_ROW
        if variant:
            rows = np.flatnonzero(items["horizon"] == int(variant.removeprefix("h")))
        if formula == "mape":
            is_defined = items["target"][rows] != 0
            rows = is_defined if isinstance(rows, slice) else rows[is_defined]
        target = items["target"][rows]
        errors = np.subtract(predictions["prediction"][rows], target, dtype=np.float64)
        if formula == "mape":
            errors /= target
        if formula in ("mae", "mape"):
            return ItemLosses(rows, np.abs(errors, out=errors))
        return ItemLosses(rows, np.square(errors, out=errors), {"mse": 1.0, "rmse": 0.5}[formula])

    def build_prediction_columns(
        self, data: PreparedData, items: Arrays, predictions: Arrays, node_ids: list[str]
    ) -> dict[str, Any]:
        return {
            "node": take_names(node_ids, items["node"]),
            "horizon": items["horizon"],
            "channel": take_names(data.node_targets.channels, items["channel"]),
            "actual": items["target"],
            "prediction": predictions["prediction"],
        }


class NodeClassificationDefinition(NodeTaskDefinition, ClassificationDefinition):
    def prepare_snapshot_targets(
        self,
        raw: SnapshotData,
        dataset: DatasetConfig,
        splits: SplitRanges,
        reference: PreparedData | None,
    ) -> PreparedTargets:
        labels, classes = self.build_labels(raw, dataset), self.list_classes(raw)
        arrays = self._build_target_arrays(raw, dataset, splits, labels)
        for split, (start, stop) in () if raw.is_for_inference else splits.items():
            split_labels = labels[start + self.spec.lead : stop + self.spec.lead]
            present = np.unique(split_labels[~np.isnan(split_labels)])
            if len(present) < 2:
                raise DataError(
                    f"{dataset.name}: every label in the {split} split is "
                    f"{classes[int(present[0])]!r}; it needs two classes. Change `split`."
                )
        details = {"classes": classes, "class_weights": dataset.protocol.class_weights}
        return PreparedTargets(arrays, details)

    def list_classes(self, raw: SnapshotData) -> list[str]:
        """The name of each class index of `build_labels`."""
        assert raw.classes is not None
        return raw.classes

    def list_items(self, data: PreparedData, split: Split) -> dict[str, Array]:
        items = super().list_items(data, split)
        del items["horizon"], items["channel"]
        return items | {"target": items["target"].astype(np.int32)}

    def build_prediction_columns(
        self, data: PreparedData, items: Arrays, predictions: Arrays, node_ids: list[str]
    ) -> dict[str, Any]:
        return {
            "node": take_names(node_ids, items["node"]),
            **build_class_columns(data.node_targets.classes, items, predictions),
        }


def _has_published_targets(dataset: DatasetConfig, choice: str) -> bool:
    return dataset.protocol.targets == "published" and dataset.published.targets == choice
