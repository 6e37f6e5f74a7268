"""Records which of a user's files a model imports and opens, through Python's audit events."""

import ast
import os
import sys
import sysconfig
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from dygbench.config.declaration import ModelSpec, parse_source
from dygbench.config.source_hash import hash_file
from dygbench.errors import StudyError
from dygbench.utils.files import PACKAGE_DIRECTORY

_SYSTEM_DIRECTORIES = ("/proc", "/sys", "/dev", "/etc", "/lib", "/usr/lib", "/usr/share")
# Native libraries open these without an audit event, so their names are taken from the source.
_NATIVE_SUFFIXES = (
    ".safetensors",
    ".h5",
    ".hdf5",
    ".nc",
    ".parquet",
    ".feather",
    ".arrow",
    ".onnx",
)


@dataclass
class _AccessLog:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    ignored_directories: set[Path] = field(default_factory=set)
    installed_package: Path | None = None  # the model's own, if it is among the libraries

    def list_inputs(self) -> list[Path]:
        return sorted(filter(Path.is_file, self.read - self.written))

    def add_input(self, path: Path) -> None:
        if path in self.read or path in self.written or not self._is_user_file(path.resolve()):
            return
        self.read.add(path)
        with suppress(StudyError):  # the import reports a syntax error itself
            hash_file(path)  # fixes the hash of the content that the model is about to read
            for name in _iter_native_file_names(path):
                for directory in (*path.parents[:2], Path.cwd()):
                    self.add_input(_normalize_path(directory / name))

    def _is_user_file(self, path: Path) -> bool:
        directories = (*_list_installation_directories(), *self.ignored_directories)
        is_library = "site-packages" in path.parts or any(map(path.is_relative_to, directories))
        is_own = self.installed_package and path.is_relative_to(self.installed_package)
        return bool(is_own or not is_library) and path.suffix != ".pyc" and path.is_file()


@dataclass(eq=False)
class _Trace:
    log: _AccessLog
    thread_id: int
    dont_write_bytecode: bool  # the value from before the first of the overlapping traces


# A module is imported once per process, so a model's log outlives each trace.
_logs: dict[Path, _AccessLog] = defaultdict(_AccessLog)
_active_traces: list[_Trace] = []


@contextmanager
def trace_file_access(
    model: ModelSpec, ignored: Iterable[Path] = ()
) -> Iterator[Callable[[], list[Path]]]:
    """Yield a function that lists the user's files which `model` has read in this process.

    Installed libraries, files that the process has written, and files under the `ignored`
    directories are left out. Traces in different threads may overlap.
    """
    if model.is_built_in or model.implementation is not None:  # a class in memory has no cache key
        yield list
        return
    _install_audit_hook()
    log = _logs[model.path]
    log.ignored_directories.update(directory.resolve() for directory in ignored)
    packages = (each for each in model.path.parents if each.parent.name == "site-packages")
    log.installed_package = next(packages, None)
    log.add_input(model.path)
    original = _active_traces[0].dont_write_bytecode if _active_traces else sys.dont_write_bytecode
    trace = _Trace(log, threading.get_ident(), original)
    _active_traces.append(trace)
    # Python takes bytecode for current if the source's size and mtime in seconds are unchanged.
    sys.dont_write_bytecode = True
    try:
        yield log.list_inputs
    finally:
        _active_traces.remove(trace)
        if not _active_traces:
            sys.dont_write_bytecode = original


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "exec", "sqlite3.connect") or not _active_traces:
        return
    name = getattr(arguments[0], "co_filename", arguments[0])
    if not isinstance(name, str | bytes | os.PathLike):  # a file descriptor
        return
    # A thread that the model has started has no trace of its own.
    own_traces = [trace for trace in _active_traces if trace.thread_id == threading.get_ident()]
    log = (own_traces or _active_traces)[-1].log
    # An exception here would abort the model's own call.
    with suppress(OSError, ValueError):
        path = _normalize_path(os.fsdecode(name))
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
            log.written.add(path)
        else:
            log.add_input(path)


def _normalize_path(path: str | Path) -> Path:
    """Symbolic links stay, so that pointing one at another file changes the dependency."""
    normalized = Path(os.path.abspath(path))  # noqa: PTH100
    # After a link to a directory, `..` leads to the parent of its target.
    return normalized if normalized.resolve() == Path(path).resolve() else Path(path).resolve()


def _iter_native_file_names(path: Path) -> Iterator[str]:
    for node in ast.walk(parse_source(path)) if path.suffix == ".py" else ():
        if isinstance(node, ast.Constant) and str(node.value).endswith(_NATIVE_SUFFIXES):
            yield str(node.value)


@cache
def _list_installation_directories() -> list[Path]:
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    caches = [Path.home() / name for name in (".cache", ".config")]
    directories = [*map(Path, [*_SYSTEM_DIRECTORIES, *libraries]), *caches, PACKAGE_DIRECTORY]
    return [directory.resolve() for directory in directories]
