"""Process-wide settings. Only the entry point of a job or a command applies them."""

import gc
import logging
import os
import sys

from dygbench.pipeline.log_labels import add_prefix
from dygbench.utils.allocator import configure_allocator


def configure_job_process(is_training: bool) -> None:
    """A rule sends stderr to the job's log. Only our warnings go to stdout, which the user sees."""
    # Importing torch makes a million objects and no garbage to collect.
    gc.set_threshold(200_000)
    if is_training:
        configure_allocator()
    if not os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno()):
        terminal = os.fdopen(os.dup(sys.stdout.fileno()), "w", errors="replace")
        handler = logging.StreamHandler(terminal)
        handler.setLevel(logging.WARNING)
        handler.addFilter(add_prefix)
        handler.setFormatter(logging.Formatter("%(prefix)s%(message)s"))
        logging.getLogger("dygbench").addHandler(handler)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def configure_logging() -> None:
    """Send the package's messages to stderr, each after its time."""
    handler, logger = logging.StreamHandler(), logging.getLogger("dygbench")
    handler.addFilter(add_prefix)
    handler.setFormatter(logging.Formatter("[%(asctime)s] %(prefix)s%(message)s", "%H:%M:%S"))
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
