"""Spares each of a thousand small compiles some work that does not pay at their size."""

import gc
import os
import sys
import typing
from functools import cache


def hasten():
    """Call it once the imports are done."""
    # The software driver takes far longer to optimise a shader than to run it.
    os.environ.setdefault("GALLIVM_PERF", "nopt")
    if operators := sys.modules.get("torch._ops"):
        # Each decomposition evaluates one annotation thousands of times. This spelling is cached.
        operators.Callable = typing.Callable
    for name in ("torch._export.utils", "torch.export.exported_program"):
        if module := sys.modules.get(name):
            module._is_preservable_cia_op = cache(module._is_preservable_cia_op)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
