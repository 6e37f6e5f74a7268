"""Finds the valid name that a mistyped one was meant to be."""

import re
from collections import Counter
from collections.abc import Iterable

_MIN_FRAGMENT_LENGTH = 4


def find_close_name(value: object, names: Iterable[str]) -> str | None:
    """The nearest of `names`, or None if none is close. Case and separators are ignored.

    A name is close if one edit per four characters, and at most three, turn `value` into it.
    Otherwise it is close if one of the two starts at a word of the other, as `epochs` does in
    `max_epochs`.
    """
    words = _split_words(str(value))
    text = "".join(words)
    ranks: dict[str, tuple[int, int]] = {}
    for name in names if text else ():
        name_words = _split_words(name)
        candidate = "".join(name_words)
        max_edits = min(3, (max(len(text), len(candidate)) + 1) // 4)
        length_difference = abs(len(text) - len(candidate))
        if length_difference <= max_edits and (edits := count_edits(text, candidate)) <= max_edits:
            # Ties go to a transposition, then to an insertion or deletion, then to a substitution.
            counts, other_counts = Counter(text), Counter(candidate)
            ranks[name] = edits, ((counts - other_counts) + (other_counts - counts)).total()
        elif _starts_at_word(text, name_words) or _starts_at_word(candidate, words):
            ranks[name] = 4, length_difference
    return min(ranks, key=ranks.__getitem__, default=None)


def count_edits(first: str, second: str) -> int:
    """The optimal string alignment distance: Levenshtein's, with adjacent transpositions."""
    before_previous, previous = list[int](), list(range(len(second) + 1))
    for i, character in enumerate(first, 1):
        row = [i]
        for j, other in enumerate(second, 1):
            edits = min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (character != other))
            if i > 1 and j > 1 and (first[i - 2], character) == (other, second[j - 2]):
                edits = min(edits, before_previous[j - 2] + 1)
            row.append(edits)
        before_previous, previous = previous, row
    return previous[-1]


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name[:200].casefold())


def _starts_at_word(fragment: str, words: list[str]) -> bool:
    suffixes = ("".join(words[index:]) for index in range(len(words)))
    return len(fragment) >= _MIN_FRAGMENT_LENGTH and any(s.startswith(fragment) for s in suffixes)
