"""The peak memory of this process. If it was forked, an upper bound for a newly started one."""

import resource
import sys
from pathlib import Path

_parent_file_bytes = 0


def record_file_pages() -> None:
    """Call this on Linux before a fork.

    A child's resident set omits the pages of shared libraries that only its parent has touched.
    """
    global _parent_file_bytes
    num_pages = int(Path("/proc/self/statm").read_text().split()[2])
    _parent_file_bytes = num_pages * resource.getpagesize()


def measure_peak_megabytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return (peak * (1 if sys.platform == "darwin" else 1024) + _parent_file_bytes) >> 20
