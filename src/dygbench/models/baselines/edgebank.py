"""EdgeBank (Poursafaei et al., 2022): a pair that is in its memory will be linked again."""

from copy import copy
from functools import cache

import numpy as np

from dygbench.data.containers import Array
from dygbench.data.dyglib_negatives import NEW_NODE_SUFFIX
from dygbench.data.prepared import PreparedData
from dygbench.errors import StudyError
from dygbench.models.baselines.link_base import PairBaseline
from dygbench.types import Split

MEMORIES = ("all", "window", "interval", "frequent", "duration")
WINDOW_PERCENT = 15


class EdgeBank(PairBaseline):
    """`memory` selects the pairs that count. Any value but `all` needs events.

        all       every pair that was linked
        window    those of the latest 15% of the events (DyGLib)
        interval  those within g of the latest event, where g is the mean over pairs of a pair's
                  mean time between repeats (DyGLib)
        frequent  those that were linked at least as often as the average pair (DyGLib)
        duration  those within 15% of the training split's duration of the latest event (TGB)

    `historical_memory` and `inductive_memory` replace it against those negatives, as in DyGLib's
    published results.
    """

    label = "EdgeBank"
    kinds = ("events", "snapshots")
    tasks = ("link",)
    baseline = True

    def __init__(
        self,
        memory: str = "all",
        historical_memory: str | None = None,
        inductive_memory: str | None = None,
    ) -> None:
        self.memory = memory
        self.variant_memories = {
            "historical": historical_memory or memory,
            "inductive": inductive_memory or memory,
        }
        for value in (memory, *self.variant_memories.values()):
            if value not in MEMORIES:
                raise StudyError(
                    f"EdgeBank's memory must be one of {', '.join(MEMORIES)}, not {value!r}."
                )

    def predict(self, data: PreparedData, split: Split) -> dict[str, Array]:
        @cache
        def predict_with(memory: str) -> dict[str, Array]:
            model = copy(self)
            model.memory = memory
            return model._predict_with_memory(data, split)

        predictions = dict(predict_with(self.memory))
        for variant, memory in self.variant_memories.items():
            for suffix in ("", NEW_NODE_SUFFIX):
                if memory != self.memory and (name := variant + suffix) in predictions:
                    predictions[name] = predict_with(memory)[name]
                    predictions[f"positive_{name}"] = predict_with(memory)[f"positive{suffix}"]
        return predictions

    def reset_state(self) -> None:
        super().reset_state()
        self._counts = np.zeros(len(self._pairs), np.int64)
        self._first_link = np.full(len(self._pairs), len(self.links.source))
        self._observed_links = np.empty(len(self.links.source), np.int64)
        self._num_observed = 0

    def observe_batch(self, batch_index: int, source: Array, target: Array) -> None:
        super().observe_batch(batch_index, source, target)
        if self.memory != "all":
            rows, links = (
                self.find_pair_rows(source, target),
                self.links.list_batch_links(batch_index),
            )
            np.add.at(self._counts, rows, 1)
            np.minimum.at(self._first_link, rows, links)
            self._observed_links[self._num_observed :][: len(links)] = links
            self._num_observed += len(links)

    def is_remembered(self, batch_index: int, rows: Array) -> Array:
        if self.memory != "frequent":
            return super().is_remembered(batch_index, rows)
        num_pairs = np.count_nonzero(self._counts)
        return np.asarray(self._counts[rows] * num_pairs >= max(self._num_observed, 1))

    def get_first_valid_link(self, batch_index: int) -> int:
        if not self._num_observed:
            return 0
        events, observed = self.links.data.events, self._observed_links[: self._num_observed]
        times = events.times
        if self.memory == "window":  # the first event at or after the interpolated quantile
            num_later = WINDOW_PERCENT * (len(observed) - 1) // 100
            return int(times.searchsorted(times[observed[-1 - num_later]]))
        length = WINDOW_PERCENT / 100 * events.training_duration * events.time_unit
        if self.memory == "interval":
            [rows] = np.nonzero(self._counts > 1)
            spans = times[self._latest_link[rows]] - times[self._first_link[rows]]
            length = (spans / (self._counts[rows] - 1)).sum() / np.count_nonzero(self._counts)
        return int(times.searchsorted(times[observed[-1]] - times.dtype.type(length)))

    def _predict_with_memory(self, data: PreparedData, split: Split) -> dict[str, Array]:
        if self.memory != "all" and not data.metadata.kind_spec.is_stream:
            raise StudyError(f"EdgeBank's memory `{self.memory}` needs events, not snapshots.")
        return super().predict(data, split)
