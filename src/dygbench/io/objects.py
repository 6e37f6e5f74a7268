"""In-memory inputs: data frames, PyG objects and matrices.

Each is serialized to the bytes of an equivalent file, so the readers and checks of files apply.
"""

import io
import sys
from pathlib import Path
from typing import Any

import numpy as np

from dygbench.errors import DataError
from dygbench.io.context import InMemoryFile
from dygbench.utils.files import write_atomically

_EXPECTED_BY_ROLE = {
    "path": ((".parquet", ".pt"), "a pandas data frame, a PyG TemporalData or a list of Data"),
    "edges": ((".parquet", ".npy", ".npz"), "a pandas data frame, or a NumPy or SciPy matrix"),
    "nodes": ((".parquet",), "a pandas data frame"),
    "covariates": ((".parquet",), "a pandas data frame"),
}
_FILE_NAME_DIGITS = 16


def write_input_file(obj: Any, directory: Path, role: str | None = None) -> Path:
    """Save an in-memory input in `directory`, under a name that depends only on its content.

    Args:
        obj: A data frame, a PyG `TemporalData` or list of `Data`, or a NumPy or SciPy matrix.
        directory: Created if it is absent. An existing file keeps its modification time.
        role: An option such as "path", to check that `obj` has a type which that option accepts.

    Returns:
        The path of a file that reads as the same graph as `obj`.
    """
    file = serialize_input(obj, role)
    path = directory / f"{file.compute_checksum()[:_FILE_NAME_DIGITS]}{file.suffix}"
    if not (path.is_file() and path.read_bytes() == file.content):
        write_atomically(path, file.content)
    return path


def format_object_label(role: str) -> str:
    """The name of an in-memory input in messages. The API's argument for `path` is `data`."""
    return "<data>" if role == "path" else f"<{role}>"


def serialize_input(obj: Any, role: str | None = None) -> InMemoryFile:
    """The file that is equivalent to `obj`. The arguments are those of `write_input_file`."""
    if role is not None and role not in _EXPECTED_BY_ROLE:
        raise DataError(f"{role!r} is not an input; the inputs are {', '.join(_EXPECTED_BY_ROLE)}.")
    file = _serialize_by_type(obj)
    if role is None:
        if file is None:
            raise DataError(
                f"An input is {_EXPECTED_BY_ROLE['path'][1]}, or a NumPy or SciPy matrix, "
                f"but this has the type {type(obj).__name__}."
            )
        return file
    suffixes, expected = _EXPECTED_BY_ROLE[role]
    if file is None or file.suffix not in suffixes:
        raise DataError(f"`{role}` must be {expected}, but has the type {type(obj).__name__}.")
    return file


def _serialize_by_type(obj: Any) -> InMemoryFile | None:
    """None if the type of `obj` is not supported."""
    buffer = io.BytesIO()
    if isinstance(obj, np.ndarray):
        if obj.dtype.kind not in "biuf":
            raise DataError(f"The matrix has the dtype {obj.dtype}, which is not numeric.")
        np.save(buffer, np.ascontiguousarray(obj))
        return InMemoryFile(".npy", buffer.getvalue())
    # An object of a library's type exists only if that library is imported, so none is imported.
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(obj):
        matrix = sparse.csr_array(obj, copy=True)
        matrix.sum_duplicates()
        sparse.save_npz(buffer, matrix, compressed=False)
        return InMemoryFile(".npz", buffer.getvalue())
    if (pandas := sys.modules.get("pandas")) and isinstance(obj, pandas.DataFrame):
        from dygbench.io.tabular.data_frames import serialize_data_frame

        return InMemoryFile(".parquet", serialize_data_frame(obj))
    if "torch_geometric" in sys.modules:
        from dygbench.io.graphs.pyg import is_pyg_input, serialize_pyg_input

        if is_pyg_input(obj):
            return InMemoryFile(".pt", serialize_pyg_input(obj))
    return None
