"""The most arithmetic that one core can do, as a runner to take turns with the engines."""

from typing import Any

import cffi

from benchmarks.engines import BUILD
from benchmarks.timing import Runner
from rushlight.sdk.targets import resolve_targets
from rushlight.sdk.toolchain import Source, Toolchain

_TRIPS, _CHAINS = 500_000, 12
_SOURCE = """
typedef float vector __attribute__((vector_size(LANES * 4)));
__attribute__((visibility("default"))) float spin(float seed) {
  vector sums[CHAINS], one = seed - (vector){0}, total = {0};
  for (int n = 0; n < CHAINS; n++) sums[n] = one * (float)n;
  for (int trip = 0; trip < TRIPS; trip++)
    _Pragma("GCC unroll 16") for (int n = 0; n < CHAINS; n++) sums[n] = sums[n] * one + one;
  for (int n = 0; n < CHAINS; n++) total += sums[n];
  for (int lane = 0; lane < LANES; lane++) seed += total[lane];
  return seed;
}
"""


def multiply_adds() -> tuple[Runner, int]:
    """The runner, and the FLOPs of one run."""
    ((platform, (level, *_)),) = resolve_targets(["host"]).items()
    settings = f"-DLANES={level.lanes}", f"-DCHAINS={_CHAINS}", f"-DTRIPS={_TRIPS}"
    path, ffi = BUILD / "peak.so", cffi.FFI()
    source = Source(_SOURCE, (*level.flags, *settings, "-fno-slp-vectorize"))
    if not path.exists():
        path.write_bytes(Toolchain.find(platform).build_library([source]))
    ffi.cdef("float spin(float);")
    library: Any = ffi.dlopen(str(path))
    return lambda: library.spin(0.5), 2 * level.lanes * _CHAINS * _TRIPS
