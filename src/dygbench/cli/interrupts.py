"""Ends a run and all its processes on SIGINT or SIGTERM, sent to it or to its process group."""

import signal
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from dygbench.pipeline.run_monitor import RunMonitor

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# The signal for a process that is still alive after so many seconds. The first delay lets those
# exit that have received the same signal through their group.
_ESCALATION = ((0.5, signal.SIGINT), (3.0, signal.SIGTERM), (6.0, signal.SIGKILL))
# `timeout` and `make` deliver one signal both directly and through the group.
_DUPLICATE_SECONDS = 1.0
_POLL_SECONDS = 0.05


class InterruptHandler:
    """A context in which either signal raises `KeyboardInterrupt`, which the context suppresses.

    Snakemake then cancels a cluster's jobs, but only waits for the local ones.

    Attributes:
        signal_number: The first signal received, or None.
    """

    def __init__(self, monitor: RunMonitor) -> None:
        self._monitor = monitor
        self.signal_number: int | None = None
        self._signal_time = 0.0
        self._has_exited = threading.Event()
        self._terminator: threading.Thread | None = None

    def install_handlers(self) -> None:
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._handle_signal)

    def __enter__(self) -> None:
        self.install_handlers()

    def __exit__(self, error_type: type[BaseException] | None, *_: Any) -> bool:
        self._has_exited.set()
        if self._terminator:
            self._terminator.join()
        return error_type is KeyboardInterrupt

    def _handle_signal(self, number: int, _frame: Any) -> None:
        if self.signal_number is None:
            self._monitor.is_interrupted = True
            self.signal_number, self._signal_time = number, time.monotonic()
            processes = psutil.Process().children(recursive=True)
            self._terminator = threading.Thread(target=self._end_processes, args=[processes])
            self._terminator.start()
        elif self._has_exited.is_set() or time.monotonic() < self._signal_time + _DUPLICATE_SECONDS:
            return
        raise KeyboardInterrupt

    def _end_processes(self, processes: list[psutil.Process]) -> None:
        pending = {process: list(_ESCALATION) for process in processes}
        while pending or not self._has_exited.is_set():
            time.sleep(_POLL_SECONDS)
            # A local job may have started since the signal. On a cluster, a later process is the
            # command that cancels the jobs.
            for process in psutil.Process().children(True) if self._monitor.is_local else ():
                pending.setdefault(process, list(_ESCALATION))
            for process, steps in list(pending.items()):
                with suppress(psutil.Error):
                    if steps and process.status() != psutil.STATUS_ZOMBIE:
                        if time.monotonic() - self._signal_time > steps[0][0]:
                            process.send_signal(steps.pop(0)[1])
                        continue
                del pending[process]
