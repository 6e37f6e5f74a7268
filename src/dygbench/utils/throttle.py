"""Limits how often a long computation does optional I/O."""

import time
from collections.abc import Callable

MIN_INTERVAL_SECONDS = 1.0
MAX_INTERVAL_SECONDS = 30.0
MAX_TIME_FRACTION = 0.002


class Throttle:
    """Calls `function` every 1 to 30 seconds: as often as takes 0.2% of the time."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._due_time, self._previous_seconds = function, 0.0, 0.0

    def call_if_due(self) -> None:
        start_time = time.monotonic()
        if start_time < self._due_time:
            return
        self._function()
        seconds = time.monotonic() - start_time
        # One slow call, as after an import or a context switch, does not delay the next.
        interval = min(seconds, self._previous_seconds) / MAX_TIME_FRACTION
        self._due_time = start_time + min(max(interval, MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS)
        self._previous_seconds = seconds
