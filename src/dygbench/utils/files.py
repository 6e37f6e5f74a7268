"""Writing files so that a crash never leaves half of one, and telling whether they changed."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent.parent


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
        with temporary_path.open("rb") as written:
            os.fsync(written.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def compute_file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def resolve_relative_path(path: Path, base: Path, origin: str | None) -> Path:
    """A path that was stored relative to `origin`, a directory that has since moved to `base`.

    A file outside that directory may have moved with it, or stayed where it was.
    """
    moved = Path(os.path.normpath(base / path))
    if origin is None or moved.is_relative_to(base) or moved.exists():
        return moved
    return Path(os.path.normpath(origin / path))
