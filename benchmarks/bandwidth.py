"""How fast this machine's threads can read memory."""

import ctypes
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.engines import BUILD
from benchmarks.timing import seconds_of
from rushlight.runtime import cpu
from rushlight.sdk.toolchain import Source, Toolchain

STREAMS = (1, 4)
"""The places at which each thread reads at once. A plain sum has one, and several are faster."""
_BYTES, _TRIES = 1 << 29, 3
_SOURCE = """
typedef unsigned line __attribute__((vector_size(64), aligned(4)));

__attribute__((visibility("default"))) void add_up(line *lines, long long count, int streams) {
  const long long length = count / streams;
  line total = {0};
  for (long long n = 0; n < length; n++)
    for (int stream = 0; stream < streams; stream++) total += lines[stream * length + n];
  lines[0] = total;
}"""


class Bandwidth:
    def __init__(self, threads: int) -> None:
        toolchain, path = Toolchain.find(cpu.host_platform()), BUILD / "bandwidth.so"
        code = toolchain.compile(Source(_SOURCE, cpu.runnable_levels()[0].flags))
        path.write_bytes(toolchain.link_shared([code], path.name))
        self._add_up = ctypes.CDLL(str(path)).add_up
        self._add_up.argtypes = ctypes.c_void_p, ctypes.c_longlong, ctypes.c_int
        # An odd length keeps the streams in different sets of the cache.
        lines = _BYTES // 64 // threads + 1111
        memory = np.ones((threads * lines + 1) * 64, np.uint8)
        self._parts = memory[-memory.ctypes.data % 64 :][: threads * lines * 64].reshape(
            threads, -1
        )
        self._pool = ThreadPoolExecutor(threads)

    def measure(self) -> list[float]:
        """Bytes a second, at the median of a few tries, for each of STREAMS."""
        times = ([seconds_of(self._read, streams) for _ in range(_TRIES)] for streams in STREAMS)
        return [self._parts.nbytes / statistics.median(each) for each in times]

    def _read(self, streams: int) -> None:
        add_up = self._add_up
        list(self._pool.map(lambda x: add_up(x.ctypes.data, x.nbytes // 64, streams), self._parts))
