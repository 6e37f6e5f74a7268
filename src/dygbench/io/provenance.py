"""Verifies a raw file against the checksum in the study or the catalog."""

from pathlib import Path

from dygbench.config.catalog import RawFile
from dygbench.errors import DataError
from dygbench.io.archives import compute_content_checksum
from dygbench.io.content_checks import find_content_error
from dygbench.utils.files import compute_file_checksum, write_atomically


def verify_raw_file(file: RawFile, path: Path) -> None:
    """Raise unless `path` matches the study's `sha256` or, without one, can be a data file."""
    if file.sha256 is not None:
        if not matches_checksum(path, file.sha256):
            actual = compute_file_checksum(path)
            raise DataError(f"{file.path} has the SHA-256 {actual}, not the study's {file.sha256}.")
    elif file.urls and (error := find_content_error(file, path)):
        raise DataError(
            f"{file.path} is {error}, not the data; a download probably failed. "
            f"Move or delete it to download it again from {file.urls[0]}."
        )


def matches_checksum(path: Path, expected: str) -> bool:
    """`expected` may be the SHA-256 of the file or of its unpacked content."""
    return compute_file_checksum(path) == expected or compute_content_checksum(path) == expected


def is_published(file: RawFile) -> bool:
    """Whether `file` has the content that its publisher distributes."""
    if file.published is None:
        return False
    if file.published.sha256 is not None:
        return matches_checksum(file.path, file.published.sha256)
    return has_download_checksum(file)


def has_download_checksum(file: RawFile) -> bool:
    """Whether these bytes were downloaded from one of the catalog's URLs."""
    checksum_path = _get_checksum_path(file)
    return checksum_path.is_file() and checksum_path.read_text().split()[:1] == [
        compute_file_checksum(file.path)
    ]


def record_download_checksum(file: RawFile, url: str) -> None:
    """If the catalog has no checksum, record that the file came from the publisher's URL."""
    if file.published and file.published.sha256 is None and url in file.published.urls:
        write_atomically(
            _get_checksum_path(file), f"{compute_file_checksum(file.path)}  {file.path.name}\n"
        )


def _get_checksum_path(file: RawFile) -> Path:
    return file.path.with_name(f"{file.path.name}.sha256")
