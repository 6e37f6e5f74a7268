"""Runs a model's `refit` once per seed and cut, and keeps the embeddings."""

from bisect import bisect_right
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from dygbench.errors import ModelError
from dygbench.loaders.link_history import HistoryReader
from dygbench.models.hooks import describe_output
from dygbench.tasks.reservoir import spill_to_file

MAX_FITS = 2_000
MAX_CACHE_BYTES = 8 << 30  # per seed, in temporary files


def list_cuts(name: str, refit_every: Any, num_training_batches: int, num_batches: int) -> range:
    """The batches before which the model `name` is fitted, with 0 for the empty history.

    Args:
        refit_every: A number of batches, or below 1 a fraction of `num_training_batches`.

    Raises:
        ModelError: `refit_every` is invalid, or gives too many fits or none for training.
    """
    is_positive = isinstance(refit_every, Real) and float(refit_every) > 0
    if not is_positive or (refit_every >= 1 and refit_every % 1 != 0):
        raise ModelError(
            f"{name}: `refit_every` must be a positive integer, or a fraction of the training "
            f"split between 0 and 1, not {refit_every!r}."
        )
    interval = int(refit_every if refit_every >= 1 else max(1, refit_every * num_training_batches))
    if interval >= num_training_batches:
        raise ModelError(
            f"{name}: with `refit_every` {refit_every}, no fit precedes any of the "
            f"{num_training_batches} training batches. Lower `refit_every` or `batch_size`."
        )
    cuts = range(0, num_batches, interval)
    if len(cuts) - 1 > MAX_FITS:
        raise ModelError(
            f"{name}: `refit_every` {refit_every} gives {len(cuts) - 1:,} fits, and the limit is "
            f"{MAX_FITS:,}. Raise `refit_every`."
        )
    return cuts


class FitSequence:
    """One seed's fits. They run in the order of `cuts`, on the CPU, when they are first needed.

    Args:
        build_module: Instantiates the model. The fits have their own instance, so they cannot
            depend on a trial's trained weights.
    """

    def __init__(
        self, build_module: Callable[[], Any], reader: HistoryReader, cuts: range, seed: int
    ) -> None:
        self._reader, self._seed = reader, seed
        self._cuts = cuts[bisect_right(cuts, 0, key=reader.count_nodes) :]  # those after a link
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self._module = build_module()
        self._name = type(self._module).__name__
        if not self._cuts:
            raise ModelError(f"{self._name}: no link precedes any cut. Lower `refit_every`.")
        self._previous: object = None
        self._tables: list[Tensor] = []

    def get_table(self, batch_index: int) -> Tensor:
        """The latest fit that ended before that batch: (history's node + 1, dim).

        The last row is zero, and stands for every node that the fit has not seen.
        """
        index = (batch_index - self._cuts.start) // self._cuts.step
        while len(self._tables) <= max(index, 0):
            self._tables.append(self._run_fit(self._cuts[len(self._tables)]))
        # Before the first cut, only the first fit's row of zeros is used, for its width.
        return self._tables[index] if index >= 0 else self._tables[0][-1:]

    def _run_fit(self, cut: int) -> Tensor:
        history = self._reader.read_history(cut)
        with torch.random.fork_rng([]), torch.enable_grad():
            torch.default_generator.manual_seed(hash((self._seed, cut)) & 0xFFFFFFFF)
            result = self._previous = self._module.refit(history, self._previous)
        embeddings = result[0] if isinstance(result, tuple) and result else result
        self._check_embeddings(embeddings, history.num_nodes)
        return spill_to_file(torch.nn.functional.pad(embeddings.detach().cpu(), (0, 0, 0, 1)))

    def _check_embeddings(self, embeddings: Any, num_nodes: int) -> None:
        is_matrix = isinstance(embeddings, Tensor) and embeddings.dim() == 2
        if not is_matrix or len(embeddings) != num_nodes or not embeddings.shape[1]:
            raise ModelError(
                f"{self._name}.refit must return a tensor of shape (history.num_nodes, dim), here "
                f"({num_nodes}, dim), or a tuple that starts with one, not "
                f"{describe_output(embeddings)}."
            )
        if self._tables:
            if embeddings.shape[1] != self._tables[0].shape[1]:
                raise ModelError(
                    f"{self._name}.refit changed the width of its embeddings from "
                    f"{self._tables[0].shape[1]} to {embeddings.shape[1]}."
                )
            return
        num_bytes = embeddings[0].nbytes * sum(map(self._reader.count_nodes, self._cuts))
        if num_bytes > MAX_CACHE_BYTES:
            raise ModelError(
                f"{self._name}: the embeddings of {len(self._cuts):,} fits would take "
                f"{num_bytes / 2**30:.1f} GiB per seed, and the limit is "
                f"{MAX_CACHE_BYTES / 2**30:.0f} GiB. Raise `refit_every`, or lower the width."
            )
