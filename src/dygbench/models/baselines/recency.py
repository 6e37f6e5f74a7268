"""Scores a pair by the age of its latest link, or else by that of its target's latest link."""

from functools import partial

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.links import LinkDataset, Score
from dygbench.data.prepared import PreparedData
from dygbench.models.baselines.base import Baseline
from dygbench.models.baselines.link_history import LinkHistory, predict_links
from dygbench.types import Split

_UNSEEN_TARGET_LOGIT = -1000.0  # below -ln(1 + age) for every finite age


class Recency(Baseline):
    """Direction is ignored. Only a pair that was linked before has a positive logit."""

    label = "Recency"
    kinds = ("events", "snapshots")
    tasks = ("link",)
    baseline = True

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        dataset = LinkDataset(data)
        return predict_links(dataset, split, partial(_score_pairs, LinkHistory(dataset)))

    def make_link_scorer(self, training_data: PreparedData, data: PreparedData) -> Score:
        return partial(_score_pairs, LinkHistory(LinkDataset(data)))


def _score_pairs(history: LinkHistory, sources: Array, candidates: Array, links: Array) -> Array:
    link_stops = history.get_link_stops(links)
    pair_links = [
        history.pairs.get_latest_link(entries)
        for entries in history.iter_pair_entries(sources[:, None], candidates, link_stops)
    ]
    target_links = [
        index.get_latest_link(index.find_entries(candidates, link_stops)) for index in history.roles
    ]
    pair_age, target_age = (
        history.compute_ages(np.max(latest_links, axis=0), link_stops)
        for latest_links in (pair_links, target_links)
    )
    fallback = np.nan_to_num(-np.log1p(target_age), nan=_UNSEEN_TARGET_LOGIT)
    return np.where(np.isnan(pair_age), fallback, 1 / (1 + pair_age)).astype(np.float32)
