"""The `clock` argument of a model's constructor."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dygbench.config.plan import DatasetConfig
from dygbench.config.reader_options import NANOSECONDS
from dygbench.data.prepared import PreparedData
from dygbench.errors import ModelError

_DAYS_PER_WEEK = 7
_TIME_OF_DAY_WIDTH = 2  # sine and cosine


@dataclass(frozen=True)
class ClockReader:
    """Recovers integer indices from the `clock` features, which are the last columns of `x`.

    Attributes:
        has_time_of_day: Whether the data set's `clock` includes `time_of_day`.
        has_day_of_week: Whether it includes `day_of_week`.
        num_slots: The number of steps in a day.
    """

    has_time_of_day: bool
    has_day_of_week: bool
    num_slots: int

    @classmethod
    def from_dataset(cls, dataset: DatasetConfig, data: PreparedData) -> ClockReader:
        num_slots = dataset.period or 1
        if dataset.clock and data.metadata.dated:
            step_length = np.median(np.diff(data.times[: data.metadata.parts["train"][1] + 1]))
            num_slots = max(1, round(NANOSECONDS["d"] / step_length))
        return cls("time_of_day" in dataset.clock, "day_of_week" in dataset.clock, num_slots)

    @property
    def num_features(self) -> int:
        """The number of `clock` columns."""
        return _TIME_OF_DAY_WIDTH * self.has_time_of_day + _DAYS_PER_WEEK * self.has_day_of_week

    def get_time_slots(self, x: Tensor) -> Tensor:
        """From (..., feature) to (...,) indices below `num_slots`."""
        if not self.has_time_of_day:
            raise ModelError("`get_time_slots` needs `clock: time_of_day` in the data set's entry.")
        day_fraction = torch.atan2(x[..., -2], x[..., -1]) / math.tau
        return (day_fraction * self.num_slots).round().long() % self.num_slots

    def get_weekdays(self, x: Tensor) -> Tensor:
        """From (..., feature) to (...,) indices below 7. With dates, 0 is Thursday."""
        if not self.has_day_of_week:
            raise ModelError("`get_weekdays` needs `clock: day_of_week` in the data set's entry.")
        return x[..., -self.num_features :][..., :_DAYS_PER_WEEK].argmax(dim=-1)
