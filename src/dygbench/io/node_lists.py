"""A list of node ids or of pairs: a file, a data frame, or a Python sequence."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from dygbench.config.plan import DatasetConfig
from dygbench.config.reader_options import ReaderOptions
from dygbench.errors import DataError
from dygbench.io.context import ReadContext
from dygbench.io.objects import serialize_input
from dygbench.io.tabular.column_names import ROLE_WORDS, get_role_word, normalize_name
from dygbench.io.tabular.node_ids import read_ids
from dygbench.io.tabular.table import CellTable
from dygbench.io.tabular.text import read_table

_logger = logging.getLogger(__name__)


def read_node_list(
    source: object,
    roles: tuple[str, ...],
    node_ids: Collection[str],
    dataset: DatasetConfig,
    study_columns: Mapping[str, Mapping[str, str]],
) -> dict[str, list[str]]:
    """The ids in each of `roles`, normalized like those of `dataset`.

    Args:
        node_ids: The known ids. A file's first row is a header unless it has one of them.
        study_columns: The role of each column of the study's files, whose names `source` may use.
    """
    options = ReaderOptions(ignore_case=bool(dataset.source.ignore_case))
    context = ReadContext(dataset.kind, dataset.task, options)
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source).expanduser(), context, node_ids, len(roles))
    else:
        path = Path("<pairs>" if len(roles) > 1 else "<sources>")
        context.in_memory_files[path] = serialize_input(_build_frame(source, roles, path), "nodes")
        table = read_table(path, context)
    columns = _find_columns(table, roles, study_columns)
    for note in context.notes:
        _logger.info("%s", note)
    ids = {role: read_ids(table, column) for role, column in zip(roles, columns, strict=True)}
    return {role: each.names.take(each.codes).to_pylist() for role, each in ids.items()}


def _build_frame(source: object, roles: tuple[str, ...], path: Path) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source.reset_index(drop=True)
    try:
        if isinstance(source, Iterable):
            return pd.DataFrame(list(source), columns=list(roles), dtype=object)
    except ValueError:
        pass
    content = "(source, target) pairs" if len(roles) > 1 else "ids"
    raise DataError(f"{path} must be a path, a data frame, or a sequence of {content}.")


def _read_file(
    path: Path, context: ReadContext, node_ids: Collection[str], num_roles: int
) -> CellTable:
    """A header cannot be inferred from types, because its cells and the ids may both be text."""
    if not path.is_file():
        raise DataError(f"{path} {'is a directory' if path.is_dir() else 'does not exist'}.")
    options = context.options.model_copy(update={"path": path, "header": False})
    context = replace(context, options=options)
    table = _read_single_column(path, context) if num_roles == 1 else None
    if table is None:
        table = read_table(path, context)
    if table.names is not None:  # as in Parquet
        return table
    first_row = pc.utf8_normalize(table.get_row(0), "NFC").to_pylist()
    known_ids = {node_id.lower() for node_id in node_ids}
    if any(cell.lower() in known_ids or cell.isdigit() for cell in first_row):
        return table
    if not any(get_role_word(cell) in words for cell in first_row for words in ROLE_WORDS.values()):
        _logger.warning("%s: the first row, %s, is read as a header.", path, first_row)
    return table.promote_header()


def _read_single_column(path: Path, context: ReadContext) -> CellTable | None:
    """None if the file has several columns. A space belongs to an id, and is no delimiter."""
    options = context.options.model_copy(update={"delimiter": ","})
    try:
        table = read_table(path, replace(context, options=options))
    except DataError:
        return None
    return None if table.width > 1 or set(table.get_row(0)[0]) & set(";\t|") else table


def _find_columns(
    table: CellTable, roles: tuple[str, ...], study_columns: Mapping[str, Mapping[str, str]]
) -> list[int]:
    """By name if each role has exactly one column, else by position if there is no other column."""
    names, columns = table.names or [], []
    for role in roles:
        study_names = {
            normalize_name(name)
            for file_roles in study_columns.values()
            for name, column_role in file_roles.items()
            if column_role == role
        }
        words = ROLE_WORDS[role] | (ROLE_WORDS["node"] if len(roles) == 1 else set())
        matches = [
            [index for index, name in enumerate(names) if normalize_name(name) in study_names],
            [index for index, name in enumerate(names) if get_role_word(name) == role],
            [index for index, name in enumerate(names) if get_role_word(name) in words],
        ]
        columns += next((indices for indices in matches if len(indices) == 1), [])
    if len(set(columns)) == len(roles):
        return columns
    if table.width != len(roles):
        raise table.make_error(
            f"it has {table.width} columns, and needs a header with {' and '.join(roles)}, or "
            f"exactly {len(roles)}."
        )
    return list(range(len(roles)))
