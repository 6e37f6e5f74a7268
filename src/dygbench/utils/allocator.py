"""Settings of glibc's allocator. They cannot be undone, so only an entry point applies them."""

import ctypes
import mmap
import platform
from functools import cache

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_HEAP_BYTES = 1 << 29  # address space; only the pages that are written take memory


@cache
def configure_allocator() -> None:
    """Keep freed memory in the process. With another C library, do nothing.

    Every batch allocates the same large tensors, whose pages would otherwise fault each time.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _HEAP_BYTES)
    # Transparent huge pages reduce TLB misses.
    libc.malloc.restype = ctypes.c_void_p
    if heap := libc.malloc(_HEAP_BYTES):
        start = ctypes.c_void_p(heap - heap % mmap.PAGESIZE)
        libc.madvise(start, _HEAP_BYTES, getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL))
        libc.free(ctypes.c_void_p(heap))
