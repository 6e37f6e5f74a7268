"""A pandas data frame as the bytes of a Parquet file."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from dygbench.io.tabular.column_names import ID_SEPARATOR, get_time_index_name


def serialize_data_frame(frame: pd.DataFrame) -> bytes:
    """The index precedes the columns, unless it is an unnamed index of row numbers."""
    names = [_format_label(label) for label in frame.columns]
    columns = [*_iter_index_columns(frame, names)]
    columns += zip(names, (values for _, values in frame.items()), strict=True)
    table = pa.table(
        [_convert_column(values) for _, values in columns], names=[name for name, _ in columns]
    )
    buffer = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, buffer, write_statistics=False)
    return bytes(buffer.getvalue())


def _iter_index_columns(frame: pd.DataFrame, names: list[str]) -> Iterator[tuple[str, pd.Series]]:
    for level in range(frame.index.nlevels):
        index = frame.index.get_level_values(level)
        values = pd.Series(index)
        if index.name is not None:
            name = _format_label(index.name)
            # `set_index(name, drop=False)` keeps the column.
            if name not in names or not index.equals(pd.Index(frame.iloc[:, names.index(name)])):
                yield name, values
        elif isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            yield get_time_index_name(names), values
        elif not _has_row_numbers(frame):
            yield "", values


def _has_row_numbers(frame: pd.DataFrame) -> bool:
    """Whether the index holds integers, other than the labels of a matrix's permuted rows."""
    index, columns = frame.index, frame.columns
    if not pd.api.types.is_integer_dtype(index):
        return False
    return len(index) != len(columns) or index.equals(columns) or set(index) != set(columns)


def _format_label(label: Any) -> str:
    if isinstance(label, tuple):
        return ID_SEPARATOR.join(filter(None, map(_format_label, label)))
    return str(label.start_time if isinstance(label, pd.Period) else label)


def _convert_column(values: pd.Series) -> pa.ChunkedArray:
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = _convert_column(pd.Series(values.cat.categories))
        codes = values.cat.codes.to_numpy()
        return categories.take(pa.array(codes, mask=codes < 0))
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    elif isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    # Arrow would give all `datetime` objects the first one's UTC offset.
    if values.dtype != object or pd.api.types.infer_dtype(values) != "datetime":
        try:
            return pa.chunked_array(pa.array(values))
        except pa.ArrowException, OverflowError:
            pass  # mixed types, such as the ids 1 and "a"
    texts = [str(value) for value in values]
    return pa.chunked_array([pa.array(texts, pa.string(), mask=values.isna().to_numpy())])
