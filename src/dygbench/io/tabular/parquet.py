"""Parquet as a table."""

import binascii
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.errors import DataError
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext
from dygbench.io.tabular.table import CellTable

_UUID_HYPHEN_OFFSETS = [8, 12, 16, 20]


def read_parquet(path: Path, data: bytes, context: ReadContext) -> CellTable:
    from pyarrow.parquet import ParquetFile

    try:
        stored = ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} is not valid Parquet: {error}") from None
    names, columns = [], []
    for name, cells in zip(stored.column_names, stored.columns, strict=True):
        converted = cells if pa.types.is_primitive(cells.type) else _convert_to_text(cells)
        if converted is None:
            context.record_column(path, name, f"{UNUSED}neither text nor numbers")
            continue
        names.append("" if name.startswith("__index_level_") else name)
        columns.append(converted)
    return CellTable(path, context, names, columns, np.arange(1, len(stored) + 1))


def _convert_to_text(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None if the column's type has no text form."""
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return None
    if cells.type == pa.uuid():
        cells = _format_uuids(cells.combine_chunks().storage)
    try:
        return pc.utf8_trim_whitespace(pc.fill_null(cells.cast(pa.string()), ""))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def _format_uuids(uuids: pa.FixedSizeBinaryArray) -> pa.ChunkedArray:
    packed = uuids.buffers()[1].slice(16 * uuids.offset, 16 * len(uuids))
    digits = np.frombuffer(binascii.hexlify(packed), np.uint8).reshape(-1, 32)
    text = np.ascontiguousarray(np.insert(digits, _UUID_HYPHEN_OFFSETS, ord("-"), axis=1))
    return pa.chunked_array([pa.array(text.view("S36").ravel(), mask=np.asarray(uuids.is_null()))])
