"""Assigns roles to columns: from the option `columns`, or else from the header."""

import pyarrow as pa

from dygbench.config.reader_options import Column, Role
from dygbench.errors import DataError
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import AutomaticFeatures
from dygbench.io.tabular.cells import match_cells
from dygbench.io.tabular.column_names import (
    ROLE_WORDS,
    get_role_word,
    make_natural_sort_key,
    normalize_name,
)
from dygbench.io.tabular.feature_selection import NOT_NUMERIC_REASON, find_exclusion_reason
from dygbench.io.tabular.numbers import is_numeric
from dygbench.io.tabular.table import CellTable
from dygbench.utils.suggestions import find_close_name


class ColumnResolver:
    """Assigns at most one role to each column of a table, and records it.

    The `take_*` methods remove columns from `unassigned` and return their indices.

    Attributes:
        requested: The columns that the option `columns` lists for each role.
        role_words: The normalized name of each column.
        categorical: The columns that `categories` lists.
        unassigned: The indices of the columns without a role, as an ordered set.
    """

    def __init__(self, table: CellTable) -> None:
        self.table = table
        self.requested = dict(table.context.options.columns)
        self.role_words = [get_role_word(name) for name in table.names or [""] * table.width]
        self.unassigned = dict.fromkeys(range(table.width))
        # A column that `columns` names is never inferred to have another role.
        self._reserved = {
            column
            for role in self.requested
            for name in self.get_requested(role)
            if isinstance(name, str)
            for column in self.match_columns(name)
        }
        self._time_column: int | None = None
        self._unused_reason = "no role in this table"
        for column in sorted(self._find_in_any_table("ignore")):
            self.drop_column(column, "listed under `ignore`")
        self.categorical = self._find_in_any_table("categories")

    def take_column(self, column: int, role: str) -> int:
        if column not in self.unassigned:
            raise self.table.make_error(
                f"column {self.table.get_label(column)!r} cannot also be the {role}; see `columns`."
            )
        del self.unassigned[column]
        self.table.assign_role(column, role)
        if role in ("time", "step") and self._time_column is None:
            self._time_column = column
        return column

    def drop_column(self, column: int, reason: str) -> None:
        """Record `column` as unused."""
        self.take_column(column, UNUSED + reason)

    def drop_named(self, name: str, reason: str) -> None:
        """Record the columns called `name` as unused, unless they have or are given a role."""
        for column in self.match_columns(name):
            if column in self.unassigned and column not in self._reserved:
                self.drop_column(column, reason)

    def can_omit_label(self) -> bool:
        """Whether the table is for a trained classifier, and has no label column."""
        context, target = self.table.context, self.table.context.options.target
        has_label = self.has_role("label") if target is None else self.match_columns(target)
        return bool(context.trained_classes) and not has_label

    def take_listed_label(self) -> int | None:
        """The label column of events, if `target` or `columns` names it."""
        target = self.table.context.options.target
        if target is not None:
            return self.take_column(self.find_column(target, "target"), "label")
        return self.take_optional("label") if "label" in self.requested else None

    def list_unreserved(self) -> list[int]:
        """The unassigned columns that `columns` gives no role in an edge table."""
        roles = self.requested.keys() - {"node", "label", "node_features", "ignore"}
        names = [name for role in roles for name in self.get_requested(role)]
        reserved = {column for name in names for column in self.match_columns(name)}
        return [column for column in self.unassigned if column not in reserved]

    def list_input_columns(self) -> set[int]:
        """The columns that `columns` lists as inputs of a series."""
        names = self.get_requested("covariates") + self.get_requested("known_covariates")
        return self.categorical.union(*map(self.match_columns, names))

    def list_candidates(self, role: str) -> list[int]:
        candidates = [column for column in self.unassigned if column not in self._reserved]
        matches = [
            column for column in candidates if self.role_words[column] in ROLE_WORDS.get(role, ())
        ]
        return [column for column in matches if self.role_words[column] == role] or matches

    def has_role(self, role: Role) -> bool:
        if role in self.requested:
            return all(self.match_columns(name) for name in self.get_requested(role))
        return bool(self.list_candidates(role))

    def take_listed(self, role: Role) -> list[int] | None:
        """The columns that the study lists, if it does."""
        if role not in self.requested:
            return None
        return [
            self.take_column(self.find_column(name, role), role)
            for name in self.get_requested(role)
        ]

    def take_optional(self, role: Role) -> int | None:
        if role in self.requested:
            matches = [self.find_column(name, role) for name in self.get_requested(role)]
        else:
            matches = self.list_candidates(role)
        if len(matches) > 1:
            raise self._make_ambiguity_error(role, matches)
        return self.take_column(matches[0], role) if matches else None

    def take_required(self, role: Role) -> int:
        column = self.take_optional(role)
        if column is None:
            raise self.make_missing_role_error(role)
        return column

    def take_time_columns(self) -> list[int]:
        """One column, or a date and a time of day; none if there is no time."""
        order: tuple[Role, Role] = ("time", "step")
        if self.table.context.kind_spec.has_snapshots and self.table.context.options.every is None:
            order = ("step", "time")
        for role in order:
            if role in self.requested:
                return self.take_listed(role) or []
        for role in order:
            matches = [
                column for column in self.unassigned if self.role_words[column] in ROLE_WORDS[role]
            ]
            matches = [column for column in matches if column not in self._reserved]
            time_of_day_columns = [column for column in matches if self.is_time_of_day(column)]
            date_columns = [column for column in matches if column not in time_of_day_columns]
            exact = [
                column for column in date_columns if self.role_words[column] not in ("day", "month")
            ]
            if len(date_columns := exact or date_columns) > 1:
                raise self._make_ambiguity_error(role, date_columns)
            if date_columns:
                return [
                    self.take_column(column, role)
                    for column in date_columns + time_of_day_columns[:1]
                ]
        return []

    def take_time(self, column: int) -> list[int]:
        """With the time of day, if the next column holds it."""
        time_of_day_columns = (
            [column + 1]
            if column + 1 in self.unassigned and self.is_time_of_day(column + 1)
            else []
        )
        return [self.take_column(index, "time") for index in [column, *time_of_day_columns]]

    def take_features(self, role: Role) -> list[int]:
        """The columns that the study lists, or else the unassigned ones that are not excluded.

        Those under `categories` follow in both cases.
        """
        listed = self.take_listed(role)
        categorical = self.take_categorical(role)
        if listed is not None:
            self._unused_reason = f"not listed under `{role}`"
            return listed + categorical
        table = self.table
        for column in list(self.unassigned):
            if reason := find_exclusion_reason(table, column, self._time_column):
                self.drop_column(column, reason)
        matches = sorted(self.unassigned, key=self._make_sort_key)
        names = [table.get_label(column) for column in matches]
        table.context.automatic_features[role] = AutomaticFeatures(table.path, names)
        return [self.take_column(column, role) for column in matches] + categorical

    def take_categorical(self, role: Role) -> list[int]:
        """The unassigned columns under `categories`, in the order of their names."""
        columns = sorted(self.categorical & self.unassigned.keys(), key=self._make_sort_key)
        return [self.take_column(column, role) for column in columns]

    def _make_sort_key(self, column: int) -> list[tuple[int, str]]:
        return make_natural_sort_key(self.table.get_label(column))

    def drop_unassigned(self, reason: str | None = None) -> None:
        """Record the unassigned columns as unused; `reason` applies to the numeric ones."""
        for column in list(self.unassigned):
            is_number = is_numeric(self.table, column)
            self.drop_column(
                column, (reason or self._unused_reason) if is_number else NOT_NUMERIC_REASON
            )

    def find_column(self, name: Column, setting: str) -> int:
        matches = self.match_columns(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise self.table.make_error(
                f"{len(matches)} columns are named {name!r}; give a position."
            )
        suggestion = find_close_name(name, self.table.names or [])
        other_path = self.table.context.options.covariates
        is_shared = other_path and setting in ("covariates", "known_covariates")
        raise self.table.make_error(
            f"there is no column {name!r} for `{setting}`"
            + (f", nor in {other_path}. " if is_shared else ". ")
            + (f"Did you mean {suggestion!r}?" if suggestion else self._describe_columns())
        )

    def make_missing_role_error(self, role: str, alternative: str = "") -> DataError:
        return self.table.make_error(
            f"no column is known to be the {role}. {self._describe_columns()} "
            f"Set {alternative}`columns: {{{role}: ...}}` to a name, or a position from 0."
        )

    def _find_in_any_table(self, role: Role) -> set[int]:
        """A name under `role` applies to every table that has it, a position to `path` only."""
        is_main_table = self.table.path == self.table.context.options.path
        columns = set()
        for name in self.get_requested(role):
            if isinstance(name, str):
                columns.update(self.match_columns(name))
            elif is_main_table:
                columns.add(self.find_column(name, role))
        return columns

    def _make_ambiguity_error(self, role: str, matches: list[int]) -> DataError:
        labels = " or ".join(repr(self.table.get_label(column)) for column in matches)
        return self.table.make_error(f"the {role} may be {labels}. Set `columns: {{{role}: ...}}`.")

    def _describe_columns(self) -> str:
        if self.table.names is None:
            return (
                f"There is no header, and the first row is {_format_names(self.table.get_row(0))}."
            )
        return f"The columns are {_format_names(self.table.names)}."

    def get_requested(self, role: Role) -> list[Column]:
        value = self.requested.get(role, [])
        return value if isinstance(value, list) else [value]

    def match_columns(self, name: Column) -> list[int]:
        if isinstance(name, int):
            return [name] if 0 <= name < self.table.width else []
        names = list(enumerate(self.table.names or []))
        exact = [column for column, column_name in names if column_name == name]
        return exact or [
            column
            for column, column_name in names
            if normalize_name(column_name) == normalize_name(name) != ""
        ]

    def is_time_of_day(self, column: int) -> bool:
        cells = self.table.columns[column][:20].cast(pa.string())
        return bool(match_cells(cells, r"\d\d?:\d\d.*").all())


def _format_names(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if len(names) > 12 else "")
