"""Scores a pair by the decayed link count of its target, whatever the source."""

import numpy as np

from dygbench.data.containers import Array
from dygbench.models.baselines.link_base import CountBaseline


class Popularity(CountBaseline):
    label = "Recent popularity"
    kinds = ("events",)
    tasks = ("link",)
    grid = {"decay": [0.8, 0.95]}
    baseline = True

    def observe_batch(self, batch_index: int, source: Array, target: Array) -> None:
        self.increment_counts(
            batch_index, target if self.links.directed else np.concatenate([source, target])
        )

    def score_pairs(self, batch_index: int, sources: Array, candidates: Array) -> Array:
        # The logarithm keeps very small counts distinct in float32.
        return (
            np.log(self.get_counts(batch_index, candidates) + np.finfo(float).tiny) - self.threshold
        )
