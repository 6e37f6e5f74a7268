"""The `download` step: fetches and verifies the raw files that are absent."""

import logging
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dygbench.config.catalog import RawFile, list_raw_files
from dygbench.config.plan import DatasetConfig
from dygbench.errors import DataError
from dygbench.io.archives import compute_content_checksum, iter_members, read_unpacked
from dygbench.io.content_checks import find_content_error, lacks_final_newline
from dygbench.io.provenance import (
    has_download_checksum,
    matches_checksum,
    record_download_checksum,
    verify_raw_file,
)
from dygbench.io.transfer import fetch_url
from dygbench.utils.files import compute_file_checksum, replace_atomically, write_atomically

_logger = logging.getLogger(__name__)


def download_raw_files(dataset: DatasetConfig) -> None:
    """Download the absent files of `dataset`. An existing file is never replaced or deleted."""
    for file in list_raw_files(dataset):
        if not file.urls:
            continue
        if file.path.exists():
            _check_existing_file(file)
            continue
        file.path.parent.mkdir(parents=True, exist_ok=True)
        # Views of one data set, and other studies, share the file.
        with FileLock(file.path.with_name(f".{file.path.name}.lock")):
            if not file.path.exists():
                _fetch_from_any(file)


def _fetch_from_any(file: RawFile) -> None:
    failures = []
    for url in file.urls:
        try:
            with replace_atomically(file.path) as partial_path:
                _fetch_verified(file, url, partial_path)
        except DataError as error:
            failures.append(f"  {url}: {error}")
        else:
            record_download_checksum(file, url)
            if _may_be_truncated(file):
                _mark_complete(file)
            return
    raise DataError(
        f"Could not download {file.path.name}:\n" + "\n".join(failures) + "\n"
        f"Download the file manually and save it as {file.path.absolute()}, "
        "or set `url` to a mirror."
    )


def _fetch_verified(file: RawFile, url: str, path: Path) -> None:
    try:
        fetch_url(url, path, file.path.name)
        _extract_wrapped_file(file, path)
        _verify_download(file, path)
    except DataError as error:
        raise DataError(str(error).replace(str(path), "the response")) from None


def _extract_wrapped_file(file: RawFile, path: Path) -> None:
    """Extract `file` from an archive that the publisher wraps around it."""
    if file.published and file.published.wrapped:
        with iter_members(path) as members:
            is_archive = list(members) != [path.name]
        if is_archive:
            path.write_bytes(read_unpacked(path, file.published.name))


def _verify_download(file: RawFile, path: Path) -> None:
    is_pinned = file.sha256 is not None and matches_checksum(path, file.sha256)
    if not is_pinned and (error := find_content_error(file, path)):
        raise DataError(f"the response is {error}, not the data.")
    # This also raises for a truncated or corrupt archive.
    checksum = compute_content_checksum(path)
    if is_pinned:
        return
    if file.sha256:
        verify_raw_file(file, path)
    expected = file.published and file.published.sha256
    if expected and checksum != expected and compute_file_checksum(path) != expected:
        raise DataError(
            f"its content has the SHA-256 {checksum}, not the catalog's {expected}. "
            "To accept it, set `sha256` to the former."
        )


def _check_existing_file(file: RawFile) -> None:
    """Compare a download that may be truncated with the server's file, once.

    Version 0.1.0 saved the decoded prefix of a truncated gzip-encoded body.
    """
    if not file.path.is_file() or not _may_be_truncated(file):
        return
    verify_raw_file(file, file.path)
    with tempfile.TemporaryDirectory() as directory:
        remote_path = Path(directory) / file.path.name
        try:
            _fetch_verified(file, file.urls[0], remote_path)
        except DataError as error:
            _logger.warning(
                "%s has no final newline and may be a truncated download. "
                "It could not be compared with %s: %s",
                file.path,
                file.urls[0],
                error,
            )
            return
        if _is_proper_prefix(file.path, remote_path):
            raise DataError(
                f"{file.path} is truncated: it has the first {file.path.stat().st_size:,} of the "
                f"{remote_path.stat().st_size:,} bytes at {file.urls[0]}. Move or delete it to "
                f"download it again, or set `sha256` to {compute_file_checksum(file.path)} to "
                "accept it."
            )
    _mark_complete(file)


def _may_be_truncated(file: RawFile) -> bool:
    """Whether `file` is downloaded text without a final newline that nothing has verified."""
    if file.sha256 or not lacks_final_newline(file.path):
        return False
    if file.published and not has_download_checksum(file):
        is_user_url = file.urls != file.published.urls
        if file.published.sha256 or not is_user_url:
            return False  # verified by its checksum, or saved by the user
    marker_path = _get_marker_path(file)
    return not (
        marker_path.is_file() and marker_path.read_text() == compute_file_checksum(file.path)
    )


def _mark_complete(file: RawFile) -> None:
    with suppress(OSError):  # `data_dir` may be read-only
        write_atomically(_get_marker_path(file), compute_file_checksum(file.path))


def _get_marker_path(file: RawFile) -> Path:
    return file.path.with_name(f".{file.path.name}.complete")


def _is_proper_prefix(path: Path, other_path: Path) -> bool:
    with path.open("rb") as stream, other_path.open("rb") as other_stream:
        while block := stream.read(2**20):
            if block != other_stream.read(len(block)):
                return False
        return bool(other_stream.read(1))
