"""Lists the composite operators once, where torch would list them all again for each namespace."""

from functools import cache

from torch._export import utils

from rushlight.compiler.frontend.stand_ins.replacing import Replacements, replaced_if_present


def replacements() -> Replacements:
    yield replaced_if_present(utils, "_materialize_cpp_cia_ops", cache(lambda original: original()))
