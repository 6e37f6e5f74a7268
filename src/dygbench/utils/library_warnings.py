"""Hides a library's warning that a user cannot act on."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def ignore_jit_script_warning() -> Iterator[None]:
    """Importing PyTorch Geometric calls `torch.jit.script`, which warns under Python 3.14.

    Unlike `catch_warnings`, this keeps the filters that the imported modules add.
    """
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is", FutureWarning)
    added_filter = warnings.filters[0]
    try:
        yield
    finally:
        with suppress(ValueError):  # a module has reset the filters
            warnings.filters.remove(added_filter)  # type: ignore[attr-defined]
