"""Encoding settings of a command's own process, and text that is safe to print."""

import codecs
import io
import os
import re
import sys
from datetime import timedelta

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def replace_unencodable_output() -> None:
    """A terminal that cannot show a character must not end the run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def restart_in_utf8_mode_if_ascii() -> None:
    """Under an ASCII locale, Python can open a path with other characters only in UTF-8 mode.

    Jobs inherit the mode. The standard streams keep their encoding.
    """
    is_ascii = codecs.lookup(sys.getfilesystemencoding()).name == "ascii"
    if is_ascii and os.environ.get("PYTHONUTF8") != "1":
        environment = {"PYTHONIOENCODING": "ascii:replace", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def describe_encoding_error(error: UnicodeEncodeError) -> str:
    return (
        f"{error.object!a} cannot be encoded in {error.encoding}, the encoding of this locale. "
        "Set the environment variable PYTHONUTF8=1, or use a UTF-8 locale."
    )


def replace_control_characters(text: str) -> str:
    """Keeps newlines and tabs, so that `text` cannot move the cursor or set a color."""
    return _CONTROL_CHARACTER.sub("?", text)


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
