"""Which unassigned columns are excluded from the automatic features, and why."""

import re
from dataclasses import replace

import numpy as np

from dygbench.io.tabular.column_names import ROLE_WORDS, get_role_word, split_words
from dygbench.io.tabular.numbers import is_numeric, parse_known_numbers
from dygbench.io.tabular.table import CellTable

NOT_NUMERIC_REASON, OUTCOME_REASON = "not numeric", "named like an outcome"
_IDENTIFIER, _OTHER_TIME = "identifier", "another time"

# These names suffice, because no test on the values can show that such a column is safe.
_EXCLUDED_NAMES = {
    OUTCOME_REASON: r"(^|_)(labels?|class|y|target|outcome)(_|\d|$)|^is_(\w*_)?"
    r"(fraud|anomal|attack|spam|launder|illicit|malicious|churn|banned|default|positive|negative)",
    "named like a split": r"(^|_)(split|fold|mask|train|test)(_|\d|$)"
    r"|^is_(training|val|validation)$",
    "named like a later value": r"(^|_)(end|next|future)(_|\d|$)",
    _IDENTIFIER: r"(^|_)(id|idx|unnamed)(_|\d|$)|^(no|nr)?$",
    _OTHER_TIME: r"(^|_)(timestamp|ts|date|snapshot)(_|\d|$)",
}
# These exclude a column only if its values agree: `bikeid` and `start_time`, but not `heat_index`
# or `travel_time`.
_POSSIBLE_IDENTIFIER = re.compile(r"(^|_)(index|row)(_|\d|$)|_(no|nr|number|key)$|id\d*$")
_WORD_ENDING_IN_ID = re.compile(
    r"(paid|valid|covid|oid|(^|_)(acid|aid|bid|fluid|grid|humid|hybrid|liquid|mid|rapid|solid))\d*$"
)
_POSSIBLE_TIME = re.compile(r"(^|_)(time|step)(_|\d|$)|^t_")
_MIN_DATE_NUMBER = 25_569  # 1970 as a spreadsheet's day number; other date encodings are larger
_MIN_TIMESTAMP = 10**7  # below 19700101 and any Unix time since 1971
_SAMPLE_SIZE = 100


def find_exclusion_reason(table: CellTable, column: int, time_column: int | None) -> str | None:
    """Why `column` is not chosen as a feature automatically; None if it is chosen."""
    if not is_numeric(table, column):
        return NOT_NUMERIC_REASON
    if table.names is None:
        return None
    name = "_".join(split_words(table.names[column]))
    for reason, pattern in _EXCLUDED_NAMES.items():
        if re.search(pattern, name):
            return reason
    if _is_other_time(table, column, name, time_column):
        return _OTHER_TIME
    if _POSSIBLE_IDENTIFIER.search(name) and not _WORD_ENDING_IN_ID.search(name):
        values = parse_known_numbers(table, column)
        if values is None or not np.any(values % 1):
            return _IDENTIFIER
    return None


def _is_other_time(table: CellTable, column: int, name: str, time_column: int | None) -> bool:
    """A duration differs from a time only where the table's times are dates."""
    if not _POSSIBLE_TIME.search(name) and name != "t":
        return False
    if time_column is None or get_role_word(name) in ROLE_WORDS["time"] | ROLE_WORDS["step"]:
        return True
    if is_numeric(table, time_column):
        time_table = replace(table, names=None, columns=[table.columns[time_column]])
        times = parse_known_numbers(time_table.sample_rows(_SAMPLE_SIZE), 0)
        if times is None or np.any(times < _MIN_TIMESTAMP):
            return True
    values = parse_known_numbers(table, column)
    return values is None or bool(np.median(values) >= _MIN_DATE_NUMBER)
