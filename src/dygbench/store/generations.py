"""The numbered subdirectories of one cache key.

Which files a user's model imports and opens is known only once it has run, so a key cannot cover
them. Each generation lists them with their hashes, and the newest one whose files are unchanged
is in use. An edit or a forced rerun starts a new generation and leaves the others intact.
"""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from dygbench.config.declaration import ModelSpec
from dygbench.config.source_hash import hash_dependencies
from dygbench.evaluation.records import VersionedRecord
from dygbench.utils.files import resolve_relative_path, write_atomically

_logger = logging.getLogger(__name__)
MANIFEST = "generation.json"
_MODEL_FILE = "."  # its name may change


class GenerationManifest(VersionedRecord):
    dependencies: dict[str, str] = {}  # path from the model's directory -> hash
    origin: str | None = None  # that directory, if a dependency is outside it
    forced_by: str | None = None  # the id of the run that forced it


@dataclass
class Generation:
    directory: Path
    model: ModelSpec
    manifest: GenerationManifest

    def list_dependencies(self) -> list[Path]:
        return list(self._get_stored_hashes())

    def list_changed_dependencies(self) -> list[Path]:
        stored = self._get_stored_hashes()
        current = hash_dependencies(self.model, stored)
        return [path for path, digest in stored.items() if current.get(path) != digest]

    def add_dependencies(self, paths: Iterable[Path]) -> None:
        """Call this before anything that depends on `paths` is written to the directory."""
        base = self.model.path.parent
        hashes = hash_dependencies(self.model, {*self.list_dependencies(), *paths})
        dependencies = {
            _MODEL_FILE if path == self.model.path else os.path.relpath(path, base): digest
            for path, digest in sorted(hashes.items())
        }
        if dependencies != self.manifest.dependencies or not (self.directory / MANIFEST).exists():
            origin = None if all(path.is_relative_to(base) for path in hashes) else str(base)
            changes = {"dependencies": dependencies, "origin": origin}
            self.manifest = self.manifest.model_copy(update=changes)
            write_atomically(self.directory / MANIFEST, self.manifest.model_dump_json())

    def _get_stored_hashes(self) -> dict[Path, str]:
        base, origin = self.model.path.parent, self.manifest.origin
        return {
            self.model.path
            if name == _MODEL_FILE
            else resolve_relative_path(Path(name), base, origin): digest
            for name, digest in self.manifest.dependencies.items()
        }


def read_generation(directory: Path, model: ModelSpec) -> Generation | None:
    try:
        manifest = GenerationManifest.model_validate_json((directory / MANIFEST).read_bytes())
    except FileNotFoundError, ValidationError:
        return None
    return Generation(directory, model, manifest)


def find_generation(key_directory: Path, model: ModelSpec) -> Generation | None:
    """The newest generation whose dependencies are unchanged."""
    generations = _iter_generations(key_directory, model)
    return next((each for each in generations if not each.list_changed_dependencies()), None)


@contextmanager
def open_generation(
    key_directory: Path,
    model: ModelSpec,
    forced_by: str | None = None,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Generation]:
    """Lock the key, and yield its current generation or a new one.

    With `forced_by`, the id of a run, only a generation that this run has started is accepted.
    `sleep` is called, with a duration in seconds, while another job holds the lock.
    """
    with _lock_directory(key_directory, sleep):
        generation = find_generation(key_directory, model)
        if generation is None or forced_by not in (None, generation.manifest.forced_by):
            generation = _create_generation(key_directory, model, forced_by)
        for leftover in generation.directory.glob(".*.partial"):
            leftover.unlink()
        yield generation


def _create_generation(key_directory: Path, model: ModelSpec, forced_by: str | None) -> Generation:
    older = _iter_generations(key_directory, model)
    # Undoing an edit must lead back to the older generation, even if this one stays empty.
    edited = [path for each in older for path in each.list_changed_dependencies()]
    number = max(_list_numbers(key_directory), default=-1) + 1
    manifest = GenerationManifest(forced_by=forced_by)
    generation = Generation(key_directory / str(number), model, manifest)
    generation.add_dependencies(edited)
    return generation


def _iter_generations(key_directory: Path, model: ModelSpec) -> Iterator[Generation]:
    for number in sorted(_list_numbers(key_directory), reverse=True):
        if generation := read_generation(key_directory / str(number), model):
            yield generation


def _list_numbers(key_directory: Path) -> list[int]:
    return [int(path.name) for path in key_directory.glob("*") if path.name.isdecimal()]


@contextmanager
def _lock_directory(directory: Path, sleep: Callable[[float], None]) -> Iterator[None]:
    """The system releases the lock when its holder dies, so none is ever stale."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / "lock")
    for attempt in itertools.count():
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
        if attempt == 0:
            _logger.info("waiting for another job that works on this architecture")
        sleep(1)
    try:
        yield
    finally:
        lock.release()
