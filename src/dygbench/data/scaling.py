"""Z-scores that ignore missing values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.prepared import PreparedData

type Axes = int | tuple[int, ...]
_VALUES_PER_CHUNK = 1 << 22  # bounds the float64 copies


@dataclass(frozen=True)
class StandardScaler:
    """`mean` and `deviation` broadcast against one step or row of the values."""

    mean: Array
    deviation: Array

    @classmethod
    def fit(cls, values: Array, axes: Axes = 0, counts: Array | None = None) -> StandardScaler:
        """Over `axes`, which include the first. What is constant or never seen has deviation 1.

        `counts` is how often each row of `values` is counted, and broadcasts against `values`.
        """
        num_chunks = values.size // _VALUES_PER_CHUNK + 1

        def sum_valid(compute_terms: Callable[[Array], Array]) -> Array:
            chunks: Iterable[Array] = map(compute_terms, np.array_split(values, num_chunks))
            if counts is not None:
                pairs = zip(chunks, np.array_split(counts, num_chunks), strict=True)
                chunks = (terms * weights for terms, weights in pairs)
            return np.asarray(
                sum(np.nansum(each, axis=axes, keepdims=True, dtype=np.float64) for each in chunks)
            )

        count = np.maximum(sum_valid(lambda chunk: ~np.isnan(chunk)), 1)
        mean = sum_valid(lambda chunk: chunk) / count
        deviation = np.sqrt(sum_valid(lambda chunk: (chunk - mean) ** 2) / count)
        is_constant = deviation <= 1e-12 * np.abs(mean)
        return cls(mean[0], np.where(is_constant, 1.0, deviation)[0])

    @classmethod
    def fit_or_load(
        cls, name: str, values: Array, reference: PreparedData | None, axes: Axes = 0
    ) -> StandardScaler:
        """The scaler `name` of `reference`, a trained model's data; without one, a new fit."""
        return cls.fit(values, axes) if reference is None else cls.from_prepared(name, reference)

    @classmethod
    def from_prepared(cls, name: str, data: PreparedData) -> StandardScaler:
        return cls(data[f"{name}_mean"], data[f"{name}_deviation"])

    @classmethod
    def make_identity(cls, num_channels: int = 1) -> StandardScaler:
        return cls(np.zeros((num_channels, 1)), np.ones((num_channels, 1)))

    def select_channels(self, channels: list[int]) -> StandardScaler:
        return StandardScaler(self.mean[channels], self.deviation[channels])

    def to_arrays(self, name: str) -> dict[str, Array]:
        return {f"{name}_mean": self.mean, f"{name}_deviation": self.deviation}

    def transform(self, values: Array) -> Array:
        scaled = np.empty(values.shape, np.float32)
        chunk_size = max(1, _VALUES_PER_CHUNK * len(values) // max(values.size, 1))
        for start in range(0, len(values), chunk_size):
            chunk = slice(start, start + chunk_size)
            scaled[chunk] = (values[chunk] - self.mean) / self.deviation
        return scaled
