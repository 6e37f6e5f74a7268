"""One HTTP transfer with retries: the complete body of a 200 response, or an error."""

import gzip
import logging
import sys
import time
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import requests
import urllib3
from tqdm import tqdm

from dygbench.errors import DataError
from dygbench.io import limits

RETRY_DELAYS = (1.0, 4.0)
MAX_RETRY_AFTER_SECONDS = 300
TIMEOUT_SECONDS = 60
_RETRYABLE_STATUSES = (202, 408, 429, 500, 502, 503, 504)
_TRANSPORT_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)
_logger = logging.getLogger(__name__)


class _RetryableError(DataError):
    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def fetch_url(url: str, path: Path, label: str) -> None:
    """Write the body at `url` to `path`. `label` names the file in the progress output."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise DataError("a `url` starts with https:// or http://; for a local file, set `path`.")
    for minimum_delay in RETRY_DELAYS:
        try:
            return _fetch_once(url, path, label)
        except _RetryableError as error:
            delay = max(minimum_delay, error.retry_after)
            _logger.warning("%s: %s Retrying in %.0f s.", label, error, delay)
            time.sleep(delay)
    return _fetch_once(url, path, label)


def _fetch_once(url: str, path: Path, label: str) -> None:
    headers = {"Accept-Encoding": "gzip"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            _check_status(response)
            _write_body(response, path, label)
    except _TRANSPORT_ERRORS as error:
        raise _RetryableError(f"the transfer failed: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _RetryableError(f"the gzip-encoded body is truncated or corrupt: {error}.") from None


def _check_status(response: requests.Response) -> None:
    if response.status_code == 200:
        return
    message = f"the HTTP status is {response.status_code} ({response.reason}), not 200"
    retry_after = _parse_retry_after(response)
    if retry_after is None and response.status_code not in _RETRYABLE_STATUSES:
        raise DataError(f"{message}.")
    if retry_after is not None and retry_after > MAX_RETRY_AFTER_SECONDS:
        raise DataError(
            f"{message}, and `Retry-After: {response.headers['Retry-After']}` exceeds the limit "
            f"of {MAX_RETRY_AFTER_SECONDS} s. Run again later."
        )
    raise _RetryableError(f"{message}.", retry_after or 0.0)


def _parse_retry_after(response: requests.Response) -> float | None:
    """The delay in seconds, or None if the header is absent or invalid."""
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    except urllib3.exceptions.InvalidHeader, ValueError, OverflowError:
        return None


def _write_body(response: requests.Response, path: Path, label: str) -> None:
    header = response.headers.get("Content-Encoding", "")
    encodings = set(header.lower().replace(",", " ").split())
    if encodings & {"br", "compress", "deflate", "zstd"}:
        raise DataError(f"the Content-Encoding is {header!r}, but only gzip was requested.")
    # urllib3 enforces Content-Length and chunked framing, but its gzip decoder accepts a stream
    # without a trailer. GzipFile raises EOFError for one.
    is_gzip = bool(encodings & {"gzip", "x-gzip"})
    body = gzip.GzipFile(fileobj=response.raw) if is_gzip else response.raw
    progress = tqdm(
        desc=label,
        total=None if is_gzip else response.raw.length_remaining,
        unit="B",
        unit_scale=True,
        mininterval=0.2 if sys.stderr.isatty() else 5,
    )
    with path.open("wb") as output, progress:
        while block := body.read(2**20):
            progress.update(output.write(block))
            if max(output.tell(), progress.total or 0) > limits.MAX_UNPACKED_BYTES:
                raise DataError(f"it exceeds {limits.MAX_UNPACKED_BYTES >> 30} GiB.")
