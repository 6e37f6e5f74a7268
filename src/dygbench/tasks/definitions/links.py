"""Link prediction, on snapshots and on events."""

from typing import Any

import numpy as np

from dygbench.config.link_settings import JOINT_METRICS
from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, EventData, SnapshotData, SplitRanges
from dygbench.data.dyglib_negatives import NEW_NODE_SUFFIX, PAIR_VARIANTS
from dygbench.data.links import list_link_items
from dygbench.data.negatives import prepare_links
from dygbench.data.prepared import PreparedData, PreparedTargets
from dygbench.evaluation.measures import (
    COUNT_FORMULAS,
    EVERY_ROW,
    RANKING_FORMULAS,
    Arrays,
    BinaryScores,
    ClassDecisions,
    ItemLosses,
    Measure,
    RankingScores,
    average_batch_scores,
)
from dygbench.tasks.definitions.base import TaskDefinition, take_names
from dygbench.types import Split

_NEW_NODE_POSITIVE = f"positive{NEW_NODE_SUFFIX}"


class LinkPredictionDefinition(TaskDefinition):
    """An item is a link with one negative.

    The predictions are the logits "positive" and "negative", each (item,). A ranked split adds the
    positive's "rank", and the test split the logits of further negatives, by variant. A baseline
    that scores the positives anew for a variant adds "positive_<variant>". The names of the pass
    over new nodes end with "_new_node", and its arrays cover only the items that are "unseen".
    """

    def prepare_snapshot_targets(
        self,
        raw: SnapshotData,
        dataset: DatasetConfig,
        splits: SplitRanges,
        reference: PreparedData | None,
    ) -> PreparedTargets:
        return prepare_links(raw, raw.offsets, splits, dataset)

    def prepare_event_targets(
        self, raw: EventData, dataset: DatasetConfig, splits: SplitRanges, batch_offsets: Array
    ) -> PreparedTargets:
        return prepare_links(raw, batch_offsets, splits, dataset)

    def list_items(self, data: PreparedData, split: Split) -> dict[str, Array]:
        return list_link_items(data, split)

    def list_metric_names(self, items: Arrays, predictions: Arrays) -> list[str]:
        if "batch" in items or "inductive" in predictions or _NEW_NODE_POSITIVE in predictions:
            suffixes = ["", NEW_NODE_SUFFIX] if _NEW_NODE_POSITIVE in predictions else [""]
            variants = ["", *(f"_{name}" for name in PAIR_VARIANTS if name in predictions)]
            return [
                formula + variant + suffix
                for suffix in suffixes
                for variant in variants
                for formula in JOINT_METRICS
            ]
        rank_metrics = ["mrr"] if "rank" in predictions else []
        names = [*self.spec.metrics, *rank_metrics]
        if "historical" in predictions:
            names += [f"{name}_historical" for name in RANKING_FORMULAS]
            if "unseen" in items:
                names += [f"{name}_unseen" for name in (*RANKING_FORMULAS, *rank_metrics)]
        return names

    def build_measure(
        self, formula: str, variant: str, items: Arrays, predictions: Arrays
    ) -> Measure:
        rows = items["unseen"] if variant == "unseen" else EVERY_ROW
        if formula == "mrr":
            return ItemLosses(rows, 1 / predictions["rank"][rows].astype(np.float64))
        suffix = NEW_NODE_SUFFIX if f"_{variant}".endswith(NEW_NODE_SUFFIX) else ""
        name = next((each for each in PAIR_VARIANTS if variant.startswith(each)), "negative")
        positive = predictions.get(f"positive_{name}{suffix}", predictions[f"positive{suffix}"])
        positive, negative = positive[rows], predictions[name + suffix][rows]
        if formula in RANKING_FORMULAS:
            rows = items["unseen"] if suffix else rows
            scores = BinaryScores(rows, positive, rows, negative)
            if (batch_index := items.get(f"batch{suffix}")) is not None:
                return average_batch_scores(scores, batch_index[rows], RANKING_FORMULAS[formula])
            return RankingScores([scores], RANKING_FORMULAS[formula])
        repeated_rows = np.tile(np.arange(len(predictions["positive"]))[rows], 2)
        actual = np.repeat([1, 0], len(positive))
        predicted = (np.concatenate([positive, negative]) > 0).astype(np.intp)
        return ClassDecisions(repeated_rows, actual, predicted, 2, COUNT_FORMULAS[formula])

    def build_prediction_columns(
        self, data: PreparedData, items: Arrays, predictions: Arrays, node_ids: list[str]
    ) -> dict[str, Any]:
        columns = {
            "source": take_names(node_ids, items["source"]),
            "target": take_names(node_ids, items["target"]),
            "score": predictions["positive"],
            "negative_source": take_names(node_ids, items["negative_source"]),
            "negative_target": take_names(node_ids, items["negative_target"]),
            "negative_score": predictions["negative"],
        }
        for variant in filter(predictions.__contains__, PAIR_VARIANTS):
            names = filter(items.__contains__, [f"{variant}_source", f"{variant}_target"])
            columns |= {name: take_names(node_ids, items[name]) for name in names}
            columns[f"{variant}_score"] = predictions[variant]
        if "rank" in predictions:
            columns["rank"] = predictions["rank"]
        if "unseen" in items:
            columns["unseen"] = items["unseen"]
        return columns

    def get_chance_levels(self, num_classes: int) -> dict[str, float]:
        return {"auroc": 0.5, "auroc_historical": 0.5}
