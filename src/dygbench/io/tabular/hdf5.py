"""A data frame that pandas stored in HDF5 in its default "fixed" format, as a table.

`pandas.read_hdf` needs PyTables, which unpickles the file's attributes; h5py runs no code.
"""

import io
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa

from dygbench.data.observations import require_size_limit
from dygbench.errors import DataError
from dygbench.io.archives import read_unpacked
from dygbench.io.context import ReadContext
from dygbench.io.options import TEXT_OPTIONS, refuse_options
from dygbench.io.tabular.column_names import get_time_index_name
from dygbench.io.tabular.table import CellTable


def read_hdf5_frame(path: Path, context: ReadContext) -> CellTable:
    refuse_options(context, TEXT_OPTIONS, "an HDF5 file")
    try:
        with h5py.File(io.BytesIO(read_unpacked(path))) as file:
            return _build_table(_find_frame(file), path, context)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is not a pandas data frame in HDF5: {error}.") from None


def _find_frame(file: h5py.File) -> h5py.Group:
    names: list[str] = []
    file.visit(names.append)
    frames = [name for name in names if _get_attribute(file[name], "pandas_type") == "frame"]
    if len(frames) != 1:
        raise ValueError(
            f"it contains {len(frames)} frames in the format 'fixed'. Save one with `to_parquet`, "
            "or with `to_hdf(..., format='fixed')`"
        )
    if "axis0" not in file[frames[0]] or "axis1" not in file[frames[0]]:
        raise ValueError("its index or its columns have several levels")
    return file[frames[0]]


def _build_table(frame: h5py.Group, path: Path, context: ReadContext) -> CellTable:
    require_size_limit(path, frame["axis1"].size, frame["axis0"].size)
    index, columns = _read_axis(frame["axis1"]), {}
    for block in range(frame.attrs["nblocks"]):
        names, stored = _read_names(frame[f"block{block}_items"]), frame[f"block{block}_values"]
        if stored.dtype.kind not in "biuf" or stored.shape != (len(index), len(names)):
            raise ValueError(
                f"column {names[0]!r} contains Python objects, which are stored as a pickle. Save "
                "the frame with `to_parquet`"
            )
        for name, values in zip(names, np.ascontiguousarray(stored[()].T), strict=True):
            columns[name] = _convert_values(values, stored, "value_type")
    names = _read_names(frame["axis0"])
    index_name = get_time_index_name(names) if pa.types.is_timestamp(index.type) else "index"
    cells = [pa.chunked_array([values]) for values in (index, *map(columns.__getitem__, names))]
    return CellTable(path, context, [index_name, *names], cells, np.arange(1, len(index) + 1))


def _read_names(axis: h5py.Dataset) -> list[str]:
    return [str(name) for name in _read_axis(axis).to_pylist()]


def _read_axis(axis: h5py.Dataset) -> pa.Array:
    if axis.dtype.kind not in "Siuf" or _get_attribute(axis, "index_class") == "period":
        raise ValueError("its labels are not text, numbers or timestamps")
    return _convert_values(axis[()], axis, "kind")


def _convert_values(values: Any, stored: h5py.Dataset, type_attribute: str) -> pa.Array:
    if values.dtype.kind == "S":
        return pa.array([value.decode() for value in values], pa.string())
    dtype = _get_attribute(stored, type_attribute)
    if not dtype.startswith("datetime64"):
        return pa.array(values)
    match = re.search(r"\[(\w+)", dtype)  # older files give no unit
    unit, zone = match[1] if match else "ns", _get_attribute(stored, "tz")
    is_zone_name = re.fullmatch(r"[\w/+-]+", zone)  # any other zone is stored as a pickle
    return pa.array(values.astype(np.int64), pa.timestamp(unit, zone if is_zone_name else None))


def _get_attribute(node: Any, name: str) -> str:
    value = node.attrs.get(name, "")
    return value.decode("latin1") if isinstance(value, bytes) else str(value)
