"""The causes of failed jobs, with the user's part of each traceback."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dygbench.pipeline.execution import KILLED
from dygbench.pipeline.jobs import Job
from dygbench.pipeline.manifests import describe_failure, get_manifest_path, read_manifest
from dygbench.utils.files import PACKAGE_DIRECTORY

MAX_FRAMES = 4
_TAIL_BYTES = 2**16
_TRACEBACK_HEADER = "Traceback (most recent call last):"
_FRAME = re.compile(r'^  File "(?P<path>.*)", line \d+.*(?:\n    .*)*', re.MULTILINE)


def explain_failures(jobs: Iterable[Job]) -> list[str]:
    """A message for each distinct error among `jobs`."""
    messages: dict[str | None, list[tuple[Job, str]]] = defaultdict(list)
    for job in jobs:
        manifest = read_manifest(job)
        if manifest and (message := describe_failure(job, manifest)):
            messages[manifest.error].append((job, message))
    explanations = []
    for (job, message), *others in messages.values():
        lines = [message, *list_user_frames(read_log_tail(job.log))]
        if others:
            labels = [other.label for other, _ in others]
            rest = f" and {len(labels) - 3} more" if len(labels) > 3 else ""
            lines.append(f"  With the same error: {', '.join(labels[:3])}{rest}")
        explanations.append("\n".join(lines))
    return explanations


def clear_killed_status(jobs: Iterable[Job]) -> None:
    """For interrupted `jobs`: SIGTERM ends a job before it can remove its manifest."""
    for job in jobs:
        if (manifest := read_manifest(job)) and manifest.error == KILLED:
            get_manifest_path(job).unlink(missing_ok=True)


def list_user_frames(log: str) -> list[str]:
    """The innermost frames of the last traceback in `log` that are in no library.

    If there is no such frame, the innermost one of all.
    """
    _, header, traceback = log.rpartition(_TRACEBACK_HEADER)
    frames = list(_FRAME.finditer(traceback)) if header else []
    user_frames = [frame for frame in frames if not _is_library_file(frame["path"])]
    return [frame[0] for frame in user_frames[-MAX_FRAMES:] or frames[-1:]]


def read_log_tail(path: Path) -> str:
    """The end of a log; empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _is_library_file(name: str) -> bool:
    standard_library = Path(textwrap.__file__).parent
    return (
        name.startswith("<")
        or "site-packages" in name
        or any(map(Path(name).is_relative_to, (PACKAGE_DIRECTORY, standard_library)))
    )
