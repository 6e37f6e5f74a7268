"""Scores a pair by the sum of ln(1 + decayed degree) over its endpoints."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.models.baselines.link_base import CountBaseline


class DecayedDegree(CountBaseline):
    label = "Decayed degree"
    kinds = ("snapshots",)
    tasks = ("link",)
    grid = {"decay": [0.99]}
    baseline = True

    def observe_batch(self, batch_index: int, source: Array, target: Array) -> None:
        self.increment_counts(batch_index, np.concatenate([source, target]))

    def score_pairs(self, batch_index: int, sources: Array, candidates: Array) -> Array:
        source, target = (
            np.log1p(self.get_counts(batch_index, nodes)) for nodes in (sources, candidates)
        )
        return source + target - self.threshold
