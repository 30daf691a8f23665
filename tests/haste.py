"""Spares each of a thousand small compiles some work that does not pay at their size."""

import ctypes
import gc
import os
import sys
import typing
from functools import cache, lru_cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def hasten():
    """Call it once the imports are done."""
    # The software driver takes far longer to optimise a shader than to run it.
    os.environ.setdefault("GALLIVM_PERF", "nopt")
    _remember_torchs_answers()
    _keep_freed_memory()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def with_room_for_frames(function):
    """CPython maps and unmaps its frames 16 kB at a time, and tracing crosses such a boundary
    thousands of times a second. This frame is so large that its mapping has a megabyte to spare.
    """
    return function()


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=1 << 17)


def _remember_torchs_answers():
    """Each decomposition evaluates one annotation, and asks a few questions, thousands of times."""
    if operators := sys.modules.get("torch._ops"):
        operators.Callable = typing.Callable  # this spelling caches its subscripts
    for name in ("torch._export.utils", "torch.export.exported_program"):
        if module := sys.modules.get(name):
            module._is_preservable_cia_op = cache(module._is_preservable_cia_op)
    if sympy := sys.modules.get("sympy"):  # which walks a whole size at each use of it
        sympy.Expr.is_number = property(lru_cache(4096)(sympy.Expr.is_number.fget))


def _keep_freed_memory():
    """Otherwise each large tensor is mapped afresh, and its page faults cost more than its sums."""
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_MMAP_MAX, 0)
        set_option(_M_TRIM_THRESHOLD, 1 << 30)
