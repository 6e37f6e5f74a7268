"""The settings that every reader receives, and the record that it fills."""

import hashlib
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from dygbench.config.reader_options import ReaderOptions, Role
from dygbench.config.specs import SpecAccessMixin
from dygbench.io.column_usage import ColumnRecord, is_unused
from dygbench.types import Kind, TaskName

_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class InMemoryFile:
    """The serialized form of an in-memory input. `suffix` names its format."""

    suffix: str
    content: bytes

    def compute_checksum(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


@dataclass(frozen=True)
class AutomaticFeatures:
    """The feature columns that the study does not list."""

    path: Path
    names: list[str]  # in the order of the features
    other_paths: dict[str, Path] = field(default_factory=dict)  # of the names that `path` lacks


@dataclass(frozen=True)
class ReadContext(SpecAccessMixin):
    """The inputs of one read of a data set, and its outputs besides the graph.

    Attributes:
        options: The reader options, whose file roles, such as `path`, name the inputs.
        publisher_options: A catalog entry's parameters for its own reader.
        in_memory_files: The in-memory inputs, by their label in `options`.
        trained_categories: A trained model's vocabularies, by file and normalized column name.
        trained_classes: A trained model's classes. With them, labels may be blank or absent.
        step_origin: The start of a trained model's first step, with which periods are aligned.
        roles: The role of each column, or the reason why it is unused.
        notes: Everything that was skipped, merged or assumed.
        seen_ids: The distinct node ids of each id column read so far.
        automatic_features: The feature columns that the study does not list, by role.
    """

    kind: Kind
    task: TaskName
    options: ReaderOptions
    publisher_options: dict[str, Any] = field(default_factory=dict)
    in_memory_files: dict[Path, InMemoryFile] = field(default_factory=dict)
    trained_categories: dict[tuple[Path, str], list[str]] = field(default_factory=dict)
    trained_classes: list[str] = field(default_factory=list)
    step_origin: int | float | None = None
    roles: ColumnRecord = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seen_ids: list[pa.Array] = field(default_factory=list)
    automatic_features: dict[Role, AutomaticFeatures] = field(default_factory=dict)

    def get_format_suffix(self, path: Path) -> str:
        """The suffix before any compression suffix: .h5 for speeds.H5.xz."""
        if path in self.in_memory_files:
            return self.in_memory_files[path].suffix
        is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
        return (path.with_suffix("") if is_compressed else path).suffix.lower()

    def is_array_file(self, path: Path) -> bool:
        return self.get_format_suffix(path) in (".npy", ".npz", ".pkl", ".pickle")

    def get_readable(self, path: Path) -> Path | IO[bytes]:
        """`path`, or the content of the in-memory input that it labels."""
        file = self.in_memory_files.get(path)
        return path if file is None else io.BytesIO(file.content)

    def get_path(self, role: str = "path") -> Path:
        path: Path = getattr(self.options, role)
        return path

    def record_column(self, path: Path, name: str, role: str) -> None:
        """Record a column's role. A column that is read twice is used if either read uses it."""
        main_path = self.options.path
        is_name_clash = main_path is not None and path != main_path and path.name == main_path.name
        file_name = str(Path(*path.parts[-2:])) if is_name_clash else path.name
        roles = self.roles.setdefault(file_name, {})
        previous = roles.get(name)
        if previous is None or is_unused(previous):
            roles[name] = role
        elif not is_unused(role) and role not in previous.split(", "):
            roles[name] = f"{previous}, {role}"

    def add_note(self, path: Path, text: str) -> None:
        if (line := f"{path.name}: {text}") not in self.notes:
            self.notes.append(line)
