"""Prints a run's messages and progress to stderr, from a thread of its own."""

import os
import select
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from dygbench.cli.progress_view import ProgressView, build_view
from dygbench.pipeline.manifests import read_manifest
from dygbench.pipeline.run_monitor import RunMonitor
from dygbench.pipeline.time_left import TimeEstimator
from dygbench.utils.terminal import format_count, replace_control_characters

_POLL_SECONDS = 0.1
_REFRESH_SECONDS = 0.5
# Without a terminal, the interval between lines doubles from the first value up to the second.
_FIRST_LINE_SECONDS, _MAX_LINE_SECONDS = 30.0, 3600.0
_MAX_FAILURE_NOTICES = 5


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The study continues without output, where rich would exit."""
        self.quiet = True


class RunDisplay:
    """A context that prints `monitor.messages`, and the progress after `start_progress`."""

    def __init__(self, monitor: RunMonitor) -> None:
        self._monitor, self._cleanup = monitor, ExitStack()
        stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="replace")
        self._cleanup.callback(_close_quietly, stream)
        # Jupyter sets FORCE_COLOR, under which rich takes a pipe for a terminal.
        self._console = _Console(file=stream, force_terminal=stream.isatty(), force_jupyter=False)
        self._live: Live | None = None
        self._estimator: TimeEstimator | None = None
        self._pipe: int | None = None
        self._partial_line = b""
        self._printed: set[str] = set()
        self._failure_notices: set[str] = set()
        self._due_time, self._line_interval = 0.0, _FIRST_LINE_SECONDS
        self._is_closing = threading.Event()
        self._thread = threading.Thread(target=self._poll_monitor, daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: Any) -> None:
        sys.stdout.flush()
        self._is_closing.set()
        self._thread.join()
        with self._cleanup, suppress(OSError):
            self._print_messages()
            self._print_once(self._partial_line.decode(errors="replace"))
            if self._live:
                self._live.stop()

    def start_progress(self) -> None:
        monitor = self._monitor
        assert monitor.job_graph is not None
        self._capture_output()
        jobs = format_count(monitor.num_jobs, "job")
        monitor.messages.append(f"Running {monitor.job_graph.plan.name}: {jobs}.")
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        else:
            self._due_time = time.monotonic() + self._line_interval
        self._estimator = TimeEstimator(monitor.scheduled_jobs)

    def _capture_output(self) -> None:
        """Jobs inherit stdout and stderr, and would write into the live display."""
        sys.stdout.flush()
        read_end, write_end = os.pipe()
        self._cleanup.callback(os.close, read_end)
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            self._cleanup.callback(os.close, original)
            self._cleanup.callback(os.dup2, original, descriptor)
            os.dup2(write_end, descriptor)
        os.close(write_end)
        self._pipe = read_end

    def _poll_monitor(self) -> None:
        while not self._is_closing.wait(_POLL_SECONDS):
            try:
                self._print_messages()
                if self._estimator and time.monotonic() >= self._due_time:
                    self._show_progress(build_view(self._monitor, self._estimator))
            except Exception as error:  # the jobs would block on a pipe that is no longer read
                self._estimator = None
                self._monitor.messages.append(f"The progress display has failed: {error!r}")

    def _print_messages(self) -> None:
        monitor = self._monitor
        while monitor.messages:
            self._print_once(monitor.messages.popleft())
        while self._pipe is not None and select.select([self._pipe], [], [], 0)[0]:
            if not (chunk := os.read(self._pipe, 2**16)):
                break
            *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
            # A user's rule may print a table or a traceback, in which lines repeat.
            print_line = self._print_text if monitor.has_started_other_rule else self._print_once
            for line in lines:
                print_line(line.decode(errors="replace"))
        if not self._is_closing.is_set():
            self._print_new_failures()

    def _print_new_failures(self) -> None:
        """A long run shows an error when it occurs; the full causes follow at its end."""
        for failed in self._monitor.failed.copy().values():
            notices = self._failure_notices
            if failed.label not in notices and len(notices) < _MAX_FAILURE_NOTICES:
                notices.add(failed.label)
                manifest = read_manifest(failed.job) if failed.job else None
                error = failed.error or (manifest and manifest.error) or "it exited with an error"
                self._print_once(f"Error in {failed.label}: {error.partition('\n')[0]}", "red")

    def _print_once(self, message: str, style: str = "") -> None:
        """Each job of a model repeats the model's warnings."""
        if message and message not in self._printed:
            self._printed.add(message)
            self._print_text(message, style)

    def _print_text(self, message: str, style: str = "") -> None:
        if not self._monitor.is_interrupted:
            self._console.print(Text(replace_control_characters(message), style), soft_wrap=True)

    def _show_progress(self, view: ProgressView) -> None:
        if self._live:
            self._due_time = time.monotonic() + _REFRESH_SECONDS
            is_interrupted = self._monitor.is_interrupted
            self._live.update(
                Text("Stopping the jobs...") if is_interrupted else view, refresh=True
            )
        else:
            self._line_interval = min(2 * self._line_interval, _MAX_LINE_SECONDS)
            self._due_time = time.monotonic() + self._line_interval
            self._print_once(view.format_line())


def _close_quietly(stream: Any) -> None:
    with suppress(OSError):
        stream.close()
