"""Detects content that a server can send with status 200 but that is not a data file."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dygbench.config.catalog import RawFile

_SAMPLE_BYTES = 2**16
_NON_JSON_SUFFIXES = {".csv", ".tsv", ".edges", ".npz", ".pkl", ".zip", ".parquet", ".xlsx", ".h5"}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")
_JSON_START = re.compile(r'(\[\s*)?\{\s*("[^"]*"\s*:|\})|\[\s*(\[|\]$)')
# A leading "<" is not sufficient: `<DATE>,<TIME>` and `<http://a> <http://b> 1` start tables.
_MARKUP = re.compile(
    r"""
      <[!?]                                          # a doctype, comment or XML declaration
    | <(html|head|body|br|p|pre|h1|script|style)\s*/?>
    | <[\w:-]+\s+[\w:-]+\s*=                         # an element with an attribute
    | <[\w:-]+[\s>].*</[\w:-]+>                      # an element, and a closing tag
    | [^"]*\n[ \t]*<(!doctype\s+html|html)\b         # a page below a server's warning
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def find_content_error(file: RawFile, path: Path) -> str | None:
    """Why the bytes at `path` cannot be `file`, as a noun phrase, or None.

    Reads only the start and end of `path`, so its cost is independent of the file size.
    """
    head, tail = _read_head_and_tail(path)
    if head[257:263] in (b"ustar\0", b"ustar ") and not tail.endswith(bytes(1024)):
        return "a truncated tar archive"  # tarfile takes a cut between members for the end
    if head.startswith(b"PAR1") and not tail.endswith(b"PAR1"):
        return "a truncated Parquet file"
    text = _decode_text(head).strip()
    is_complete = len(head) < _SAMPLE_BYTES
    excerpt = repr(text[:120])
    if not text and is_complete:
        return "an empty file"
    if _CONTROL_CHARACTER.search(text):
        return None
    if _MARKUP.match(text):
        return f"an HTML or XML page ({excerpt})"
    if text.startswith("version https://git-lfs"):
        return "a Git LFS pointer"
    if _JSON_START.match(text):
        if not _may_be_json(file):
            return f"a JSON message ({excerpt})"
        if not tail.rstrip(b" \t\r\n\0").endswith((b"}", b"]")):
            return f"truncated or invalid JSON ({excerpt})"
        if not is_complete:
            return None
        try:
            return None if _is_json_data(json.loads(text)) else f"a JSON message ({excerpt})"
        except ValueError, RecursionError:
            return f"truncated or invalid JSON ({excerpt})"
    # A graph with one edge or a list of ids can have one line; the main table cannot.
    if is_complete and len(text.splitlines()) == 1 and (file.role == "path" or _is_prose(text)):
        return f"a one-line message ({excerpt})"
    return None


def lacks_final_newline(path: Path) -> bool:
    """Whether `path` is uncompressed text that ends within a line."""
    head, tail = _read_head_and_tail(path)
    return not (_CONTROL_CHARACTER.search(_decode_text(head)) or tail.endswith((b"\n", b"\r")))


def _read_head_and_tail(path: Path) -> tuple[bytes, bytes]:
    with path.open("rb") as stream:
        head = stream.read(_SAMPLE_BYTES)
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - 1024))
        return head, stream.read()


def _decode_text(data: bytes) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _is_prose(line: str) -> bool:
    return re.fullmatch(r"(\d{3}\W+)?[A-Za-z]{2,}:?( [A-Za-z]+[,.:!]?)+", line) is not None


def _may_be_json(file: RawFile) -> bool:
    suffixes = {suffix.lower() for suffix in file.path.suffixes}
    return ".json" in suffixes or not (file.published or suffixes & _NON_JSON_SUFFIXES)


def _is_json_data(document: Any) -> bool:
    """JSON data has an array of two or more numbers, or of rows or records that hold numbers."""
    if isinstance(document, dict) and any(map(document.get, ("error", "errors", "detail"))):
        return False
    return any(
        isinstance(value, list) and sum(map(_contains_number, value)) > 1
        for value in _iter_values(document)
    )


def _contains_number(document: Any) -> bool:
    return any(type(value) in (int, float) for value in _iter_values(document))


def _iter_values(document: Any) -> Iterator[Any]:
    stack = [document]
    while stack:
        yield (value := stack.pop())
        if isinstance(value, dict | list):
            stack.extend(value.values() if isinstance(value, dict) else value)
