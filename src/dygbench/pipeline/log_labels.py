"""Labels the log lines and errors of each architecture in a job that trains several."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_prefix: ContextVar[str] = ContextVar("log_prefix", default="")


@contextmanager
def label_messages(label: str) -> Iterator[None]:
    """Apply `label` to this thread's log records, and add it as a note to an exception."""
    token = _prefix.set(f"{label}: ")
    try:
        yield
    except Exception as error:
        error.add_note(label)
        raise
    finally:
        _prefix.reset(token)


def add_prefix(record: logging.LogRecord) -> bool:
    """A handler's filter, which provides `%(prefix)s` to its format."""
    record.prefix = _prefix.get()
    return True
