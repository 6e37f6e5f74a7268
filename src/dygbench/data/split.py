"""The boundaries of the chronological splits."""

from fractions import Fraction

import numpy as np

from dygbench.config.plan import DatasetConfig
from dygbench.data.containers import Array, SplitRanges
from dygbench.data.prepared import PreparedData
from dygbench.errors import DataError
from dygbench.types import Split

SPLITS: tuple[Split, ...] = ("train", "validation", "test")


def split_steps(
    times: Array, dataset: DatasetConfig, dated: bool, reference: PreparedData | None = None
) -> SplitRanges:
    """Each split's range of input steps. `times` holds the time of each step's first target.

    With `reference`, the boundaries are those of that data. The rule `windows` omits the steps
    that lack some of their `lags` inputs or `horizon` targets. The test split of a fold ends
    where that of the next fold begins.
    """
    rule, start, stop = dataset.protocol.split_rule, 0, len(times)
    if rule == "windows":
        start, stop = (dataset.lags or 1) - 1, stop - dataset.horizon + 1
    num_steps = max(stop - start, 0)
    fixed_boundaries = _get_fixed_boundaries(dataset, reference)
    if fixed_boundaries:
        validation, test = fixed_boundaries
    elif isinstance(dataset.split[0], str):
        validation, test = _find_date_boundaries(times[start : start + num_steps], dataset, dated)
    else:
        # Exact, because 0.7 * 90 is 62.99... in floating point.
        first, second = (Fraction(str(share)) for share in dataset.split)
        if rule == "from_start":
            validation, test = int(first * num_steps), int(second * num_steps)
        elif rule == "windows":
            validation, test = round(first * num_steps), num_steps - round((1 - second) * num_steps)
        else:
            test = num_steps - int((1 - second) * num_steps)
            validation = test - int((second - first) * test)
    unit = "complete windows" if rule == "windows" else "steps with a target"
    _require_nonempty_splits(validation, test, num_steps, dataset, unit)
    if dataset.folds and not fixed_boundaries:
        min_size = 1 if rule == "windows" else dataset.horizon
        steps = np.arange(num_steps)
        validation, test, num_steps = _roll_origin(steps, validation, test, dataset, unit, min_size)
    validation, test, stop = start + validation, start + test, start + num_steps
    return {"train": (start, validation), "validation": (validation, test), "test": (test, stop)}


def split_events(
    times: Array, dataset: DatasetConfig, dated: bool, reference: PreparedData | None = None
) -> tuple[int, int]:
    """The first validation event and the first test event. Equal times stay together."""
    return find_event_boundaries(times, dataset, dated, reference)[:2]


def find_event_boundaries(
    times: Array, dataset: DatasetConfig, dated: bool, reference: PreparedData | None = None
) -> tuple[int, int, int]:
    """`split_events`, and the end of the test split."""
    fixed_boundaries = _get_fixed_boundaries(dataset, reference)
    if fixed_boundaries:
        validation, test = fixed_boundaries
    elif isinstance(dataset.split[0], str):
        validation, test = _find_date_boundaries(times, dataset, dated)
    else:
        # An event at the quantile's lower neighbor: interpolating would round large times.
        last = [int(Fraction(str(share)) * (len(times) - 1)) for share in dataset.split]
        validation, test = np.searchsorted(times, times[last], side="right").tolist()
    _require_nonempty_splits(validation, test, len(times), dataset, "events")
    if dataset.folds and not fixed_boundaries:
        return _roll_origin(times, validation, test, dataset, "events")
    return validation, test, len(times)


def get_split_sizes(splits: SplitRanges) -> dict[Split, int]:
    return {split: stop - start for split, (start, stop) in splits.items()}


def _get_fixed_boundaries(
    dataset: DatasetConfig, reference: PreparedData | None
) -> tuple[int, int] | None:
    if reference is None:
        return dataset.boundaries
    sizes = reference.metadata.sizes
    return sizes["train"], sizes["train"] + sizes["validation"]


def _roll_origin(
    times: Array, validation: int, test: int, dataset: DatasetConfig, unit: str, min_size: int = 1
) -> tuple[int, int, int]:
    """Where a fold's validation and test splits begin in `times`, and where the latter ends.

    The folds divide `times[test:]` equally, and each is validated on the `test - validation` items
    before it. A boundary moves back to the first item of its time.
    """
    assert dataset.folds and dataset.fold
    num_items = len(times) - test
    origins = test + np.arange(dataset.folds) * num_items // dataset.folds
    edges = np.append(np.searchsorted(times, times[origins]), len(times))
    if (shortest := np.diff(edges).min()) < min_size:
        raise DataError(
            f"{dataset.entry_name}: `folds` is {dataset.folds}, but the test split has {num_items} "
            f"{unit}{_describe_times(times[test:])}: a fold would get {shortest}, and needs at "
            f"least {min_size}. Lower `folds`, or enlarge the test split with `split`."
        )
    start, stop = edges[dataset.fold - 1 : dataset.fold + 1].tolist()
    return int(np.searchsorted(times, times[start - test + validation])), start, stop


def _describe_times(times: Array) -> str:
    num_times = len(np.unique(times))
    return f" at {num_times} distinct times" if num_times < len(times) else ""


def _find_date_boundaries(times: Array, dataset: DatasetConfig, dated: bool) -> tuple[int, int]:
    import pandas as pd

    if not dated:
        raise DataError(
            f"{dataset.name}: `split` gives dates, but the data's times are plain numbers. "
            "Give two fractions, such as [0.7, 0.85]."
        )
    timestamps = [pd.to_datetime(str(date), utc=True).value for date in dataset.split]
    validation, test = np.searchsorted(times, timestamps).tolist()
    return validation, test


def _require_nonempty_splits(
    validation: int, test: int, total_count: int, dataset: DatasetConfig, unit: str
) -> None:
    if not 0 < validation < test < total_count:
        sizes = f"{validation}, {max(test - validation, 0)} and {max(total_count - test, 0)}"
        raise DataError(
            f"{dataset.name} is too short to split: of its {total_count} {unit}, training, "
            f"validation and test would get {sizes}. Each needs at least one; add data or change "
            "`split`."
        )
