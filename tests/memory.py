"""How much memory this process holds, on Linux."""

import gc
import os
from pathlib import Path


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
