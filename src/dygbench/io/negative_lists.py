"""TGB's files of negatives: pickled dicts from (source, destination, time) to destination ids."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from dygbench.data.containers import Array, EventData
from dygbench.errors import DataError
from dygbench.io.pickles import load_restricted_pickle


def attach_negative_lists(graph: EventData, path: Path, members: Iterable[str]) -> EventData:
    """`graph` with the lists in `members` of the archive `path`. Their ids are its node indices."""
    lists: dict[tuple[int, int, int], Array] = {}
    for member in members:
        lists |= _read_negative_lists(path, member, len(graph.node_ids))
    return replace(graph, negative_lists=lists)


def _read_negative_lists(
    path: Path, member: str, num_nodes: int
) -> dict[tuple[int, int, int], Array]:
    try:
        stored = load_restricted_pickle(path, member)
        if not isinstance(stored, dict):
            raise TypeError(f"it holds a {type(stored).__name__}")
        lists = {}
        while stored:  # each stored array is freed as soon as it is converted
            (source, target, time), values = stored.popitem()
            lists[int(source), int(target), int(time)] = _convert_ids(values, num_nodes)
    except (OverflowError, TypeError, ValueError) as error:
        raise DataError(
            f"{path}: {member} is not a dict from (source, destination, time) to destination "
            f"ids: {error}."
        ) from None
    return lists


def _convert_ids(values: object, num_nodes: int) -> Array:
    """TGB stores the ids as floats where the source has no history."""
    ids = np.asarray(values)
    if ids.ndim != 1 or not ((ids >= 0) & (ids < num_nodes) & (ids % 1 == 0)).all():
        raise ValueError(f"a list is not a vector of integers from 0 to {num_nodes - 1}")
    return ids.astype(np.int32)
