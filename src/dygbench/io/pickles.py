"""Publishers' pickles of arrays, loaded by an unpickler that cannot execute code."""

import codecs
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from dygbench.errors import DataError
from dygbench.io.archives import open_unpacked


class StoredSparseMatrix:
    """Replaces SciPy's class, so that the stored indices are checked before any use."""

    is_csr = True

    def to_scipy(self) -> Any:
        from scipy.sparse import csc_array, csr_array

        state = vars(self)
        arrays = state["data"], state["indices"], state["indptr"]
        matrix = (csr_array if self.is_csr else csc_array)(arrays, shape=state["_shape"])
        matrix.check_format(full_check=True)
        return matrix


class _StoredCSCMatrix(StoredSparseMatrix):
    is_csr = False


def _encode_latin1(text: str, encoding: str) -> bytes:
    return codecs.latin_1_encode(text)[0]


def _build_numeric_dtype(name: str, *flags: object) -> np.dtype:
    if np.dtype(name).kind not in "biuf":
        raise pickle.UnpicklingError(f"it contains an array of {np.dtype(name)}")
    return np.dtype(name, copy=True)


def _build_scalar(dtype: np.dtype, data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype)[0]


def _build_array(data: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> Any:
    """How pickle protocol 5 stores a contiguous array."""
    return np.frombuffer(data, dtype).reshape(shape, order=order)


_ALLOWED_GLOBALS: dict[tuple[str, str], Any] = {
    ("numpy", "_reconstruct"): lambda *_: np.empty(0),
    ("numpy", "ndarray"): None,  # only ever an argument of _reconstruct
    ("numpy", "_frombuffer"): _build_array,
    ("numpy", "dtype"): _build_numeric_dtype,
    ("numpy", "scalar"): _build_scalar,
    ("scipy", "csr_matrix"): StoredSparseMatrix,
    ("scipy", "csc_matrix"): _StoredCSCMatrix,
    ("_codecs", "encode"): _encode_latin1,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
    ("__builtin__", "long"): int,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = module.partition(".")[0], name
        if key not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it references {module}.{name}, which is not allowed")
        return _ALLOWED_GLOBALS[key]


def load_restricted_pickle(path: Path, member: str | None = None) -> Any:
    with open_unpacked(path, member) as stream:
        try:
            return _RestrictedUnpickler(stream, encoding="latin1").load()
        except (pickle.UnpicklingError, AttributeError) as error:
            raise DataError(f"{path} was refused: {error}.") from None
