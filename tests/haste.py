"""Spares each of a thousand small compiles some work that does not pay at their size."""

import gc
import os
import sys
from functools import cache


def hasten():
    """Call it once the imports are done."""
    # The software driver takes far longer to optimise a shader than to run it.
    os.environ.setdefault("GALLIVM_PERF", "nopt")
    if helpers := sys.modules.get("torch._export.utils"):
        helpers._materialize_cpp_cia_ops = cache(helpers._materialize_cpp_cia_ops)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
