"""The content of plain, compressed and archived files. Nothing is ever extracted to disk."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from dygbench.errors import DataError
from dygbench.io import limits
from dygbench.io.context import ReadContext

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_DEFLATE64 = 9  # its number among the compression methods of the zip format
_BLOCK_BYTES = 2**22
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}


@contextmanager
def iter_members(path: Path) -> Iterator[dict[str, IO[bytes]]]:
    """The files in an archive, in name order; a workbook or other file is its own only member."""
    try:
        with path.open("rb") as file:
            header = file.read(8)
        if header.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(path) as archive:
                entries = [entry for entry in archive.infolist() if not entry.is_dir()]
                _check_size(path, sum(entry.file_size for entry in entries))
                if any(entry.flag_bits & 1 for entry in entries):
                    raise DataError(f"{path} is encrypted. Unpack it first.")
                if any(entry.compress_type == _DEFLATE64 for entry in entries):
                    raise DataError(
                        f"{path} is compressed with Deflate64, which Python cannot read. "
                        "Unpack it with `unzip`, and zip it again."
                    )
                if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                    yield _sort_members({entry.filename: archive.open(entry) for entry in entries})
                else:
                    with path.open("rb") as stream:
                        yield {path.name: stream}
        elif tarfile.is_tarfile(path):
            yield _sort_members(dict(_iter_tar_members(path)))
        else:
            opener = next(
                (function for magic, function in _COMPRESSIONS.items() if header.startswith(magic)),
                open,
            )
            with opener(path, "rb") as stream:
                yield {path.name: stream}
    except FileNotFoundError:
        raise DataError(f"{path} does not exist.") from None
    except _READ_ERRORS as error:
        raise DataError(f"{path} cannot be read: {error}.") from None


@contextmanager
def open_unpacked(path: Path, member: str | None = None) -> Iterator[IO[bytes]]:
    """A file's unpacked content, or that of the archive's member of this name."""
    with iter_members(path) as members:
        names = [name for name in members if member in (None, PurePosixPath(name).name)]
        if len(names) != 1:
            raise DataError(
                f"{path} should contain {member or 'one file'}, "
                f"but contains {', '.join(list(members)[:5]) or 'nothing'}."
            )
        yield members[names[0]]


def list_member_names(path: Path) -> list[str]:
    """The names that `open_unpacked` accepts as `member`."""
    with iter_members(path) as members:
        return [PurePosixPath(name).name for name in members]


def iter_blocks(path: Path, stream: IO[bytes]) -> Iterator[bytes]:
    size = 0
    while block := stream.read(_BLOCK_BYTES):
        size += len(block)
        _check_size(path, size)
        yield block


def read_unpacked(path: Path, member: str | None = None) -> bytes:
    buffer = io.BytesIO()
    with open_unpacked(path, member) as stream:
        buffer.writelines(iter_blocks(path, stream))
    return buffer.getvalue()


def read_input(path: Path, context: ReadContext) -> bytes:
    """The unpacked content of a file, or the content of the in-memory input that `path` labels."""
    file = context.in_memory_files.get(path)
    return read_unpacked(path) if file is None else file.content


def compute_content_checksum(path: Path) -> str:
    """The SHA-256 of the unpacked content, which does not change if a mirror repacks it."""
    digest = hashlib.sha256()
    with iter_members(path) as members:
        for stream in members.values():
            for block in iter_blocks(path, stream):
                digest.update(block)
    return digest.hexdigest()


def _iter_tar_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    size = 0
    with tarfile.open(path) as archive:
        for entry in archive:
            size += entry.size
            _check_size(path, size)
            if entry.isfile() and (stream := archive.extractfile(entry)):
                yield entry.name.removeprefix("./"), io.BytesIO(stream.read())


def _sort_members(members: dict[str, IO[bytes]]) -> dict[str, IO[bytes]]:
    """Sorted by name, without the hidden files that macOS adds."""
    return {
        name: members[name]
        for name in sorted(members)
        if not PurePosixPath(name).name.startswith(".")
    }


def _check_size(path: Path, size: int) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        raise DataError(
            f"{path} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES >> 30} GiB."
        )
