"""Linear autoregression."""

from collections.abc import Iterator

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData
from dygbench.data.scored_items import get_node_targets
from dygbench.models.baselines.base import Baseline
from dygbench.models.baselines.node_base import fill_targets
from dygbench.types import Split

_VALUES_PER_CHUNK = 1 << 21


class Autoregression(Baseline):
    """Least squares on a node's last `order` observations, shared by all nodes.

    Each channel and each step ahead has its own coefficients.
    """

    label = "Autoregression"
    kinds = ("series",)
    tasks = ("node_regression",)
    grid = {"order": [3, 12]}
    baseline = True

    def __init__(self, order: int) -> None:
        self.order = order

    def count_input_steps(self, data: PreparedData) -> int:
        return self.order

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        values = fill_targets(data)
        gram = moment = np.zeros(())
        for regressors, targets in self._iter_chunks(data, values, "train"):
            weighted = regressors * ~np.isnan(targets)[..., None]
            gram = gram + (weighted.mT @ regressors).sum(axis=0)
            moment = moment + (weighted.mT @ np.nan_to_num(targets)[..., None]).sum(axis=0)
        coefficients = np.linalg.pinv(gram, hermitian=True) @ moment
        predictions = [
            (regressors @ coefficients)[..., 0][~np.isnan(targets)]
            for regressors, targets in self._iter_chunks(data, values, split)
        ]
        return {"prediction": np.concatenate(predictions, dtype=np.float32)}

    def _iter_chunks(
        self, data: PreparedData, values: Array, split: Split
    ) -> Iterator[tuple[Array, Array]]:
        """Chunks of (step, 1, channel, node, lag and a constant), with their targets."""
        first, last = data.metadata.parts[split]
        chunk_size = _VALUES_PER_CHUNK // (values[0].size * self.order * data.horizon) + 1
        for start in range(first, last, chunk_size):
            steps = np.arange(start, min(start + chunk_size, last))
            lagged = [values[np.maximum(steps - lag, 0)] for lag in range(self.order)]
            regressors = np.stack([*lagged, np.ones_like(lagged[0])], axis=-1, dtype=np.float64)
            yield regressors[:, None], get_node_targets(data, start, start + len(steps), split)
