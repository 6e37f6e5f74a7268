"""The size limits of a study. Each is checked before the work that it bounds."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dygbench.errors import StudyError

MAX_DOCUMENT_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_STRING_LENGTH = 10_000
MAX_INTEGER_DIGITS = 40

MAX_SEEDS = 1000
MAX_LAGS = 10_000
MAX_PERIOD = 10_000_000
MAX_SKIPPED_ROWS = 1_000_000_000
MAX_DATASETS = 1000
MAX_EXPERIMENTS = 10_000
MAX_ARCHITECTURES = 50_000
MAX_ARCHITECTURE_TRIALS = 10_000
MAX_TRIALS = 2_000_000


def check_count(location: str, count: int, description: str, limit: int, advice: str = "") -> None:
    """Raise `StudyError` if `count`, the number of `description`, exceeds `limit`."""
    if count > limit:
        text = f"{count:,}" if count < 10**15 else f"about 10^{math.log10(count):.0f}"
        message = f"{location}: {text} {description} exceed the limit of {limit:,}. {advice}"
        raise StudyError(message.rstrip())


def make_depth_error(location: str) -> StudyError:
    return StudyError(
        f"{location}: lists and mappings are nested more than {MAX_DEPTH} levels deep, or contain "
        "themselves."
    )


def iter_children(value: Any) -> Iterable[Any]:
    """The keys and values of a mapping, or the items of a sequence or set."""
    if isinstance(value, Mapping):
        return itertools.chain.from_iterable(value.items())
    return value if isinstance(value, list | tuple | range | set) else ()


def check_document_size(
    location: str, document: Any, get_children: Callable[[Any], Iterable[Any]] = iter_children
) -> None:
    """Raise `StudyError` if `document` is too large or too deep.

    A shared object, such as the target of a YAML alias, counts at each of its occurrences. The
    traversal stops at the first limit that is exceeded.
    """
    num_values = num_characters = 0

    def visit_value(value: Any, depth: int) -> None:
        nonlocal num_values, num_characters
        num_values += 1
        if isinstance(value, str | bytes):
            check_count(location, len(value), "characters in one value", MAX_STRING_LENGTH)
            num_characters += len(value)
        if isinstance(value, int) and abs(value) >= 10**MAX_INTEGER_DIGITS:
            raise StudyError(f"{location}: an integer has more than {MAX_INTEGER_DIGITS} digits.")
        if depth > MAX_DEPTH:
            raise make_depth_error(location)
        if num_values > MAX_VALUES or num_characters > MAX_DOCUMENT_BYTES:
            raise StudyError(
                f"{location}: it exceeds the limit of {MAX_VALUES:,} values or "
                f"{MAX_DOCUMENT_BYTES:,} characters, with each alias and range expanded."
            )
        for child in get_children(value):
            visit_value(child, depth + 1)

    visit_value(document, 0)
