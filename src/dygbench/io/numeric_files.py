"""Large files of numbers in a fixed format, read in batches to limit memory."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from dygbench.data.containers import Array
from dygbench.errors import DataError
from dygbench.io.archives import open_unpacked

_MAX_HEADER_BYTES = 2**16


def read_header(path: Path, member: str | None = None) -> list[str]:
    """The comma-separated names in the first line of a file, or of an archive's `member`."""
    with open_unpacked(path, member) as stream:
        line = stream.readline(_MAX_HEADER_BYTES).decode("utf-8-sig", errors="replace")
    return [name.strip().strip('"') for name in line.split(",")]


def read_numeric_csv(
    path: Path, key_types: list[pa.DataType], header_lines: int, member: str | None = None
) -> tuple[list[pa.ChunkedArray], Array]:
    """The leading columns, cast to `key_types`, and the others as (row, feature) float32."""
    try:
        return _read_batches(path, key_types, header_lines, member)
    except ValueError as error:
        raise DataError(f"{path} is truncated or malformed: {str(error)[:200]}") from None


def _read_batches(
    path: Path, key_types: list[pa.DataType], header_lines: int, member: str | None
) -> tuple[list[pa.ChunkedArray], Array]:
    with open_unpacked(path, member) as stream:
        for _ in range(header_lines):
            stream.readline()
        width = stream.readline().count(b",") + 1
    types = dict(enumerate(key_types + [pa.float32()] * (width - len(key_types))))
    key_batches, blocks = [], []
    with open_unpacked(path, member) as stream:
        for batch in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, types)), skip_rows=header_lines, use_threads=False
            ),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types={str(column): dtype for column, dtype in types.items()}, null_values=[]
            ),
        ):
            key_batches.append(batch.select(range(len(key_types))))
            block = np.empty((len(batch), len(types) - len(key_types)), np.float32)
            for index, cells in enumerate(batch.columns[len(key_types) :]):
                block[:, index] = cells.to_numpy()
            blocks.append(block)
    if not blocks:
        raise ValueError("it has no rows")
    features = np.concatenate(blocks)
    if not np.isfinite(features).all():
        raise DataError(f"{path} has features that are not finite.")
    return pa.Table.from_batches(key_batches).columns, features
