"""What this process holds, on Linux."""

import ctypes
import gc
import os
import time
from pathlib import Path


def resident_bytes():
    """Freed memory is given back first. A leak could otherwise fill it unseen."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def thread_ids():
    return set(os.listdir("/proc/self/task"))


def eventually(condition):
    """A thread that was joined may take a moment more to leave."""
    return any(condition() or time.sleep(0.05) for _ in range(400))
