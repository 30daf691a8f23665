"""Finds the XNNPACK libraries that only Python knows of. The core knows the system's."""

import importlib.util
import os
from functools import cache
from pathlib import Path

from rushlight.runtime.backends.base import Unavailable
from rushlight.runtime.library import ffi, open_core, text_of

VARIABLE = "RUSHLIGHT_XNNPACK"

_IN_EXECUTORCH = "lib/libexecutorch_backend_xnnpack.so"


def library_name() -> bytes | None:
    """For the core to open. None stands for the system's."""
    if named := os.environ.get(VARIABLE):
        return os.fsencode(os.path.abspath(named) if os.path.isfile(named) else named)
    return _search()


def describe_library() -> str:
    """Its name, and the nodes that it lacks. Raises Unavailable if there is none."""
    is_open, text = _try(library_name())
    if not is_open:
        raise Unavailable(text)
    return text


def _try(name: bytes | None) -> tuple[bool, str]:
    core = open_core()
    text = ffi.new("char[]", core.RUSHLIGHT_ERROR_BYTES)
    return bool(core.rl_describe_xnnpack(name or ffi.NULL, text)), text_of(text)


@cache
def _search() -> bytes | None:
    """Newest first. The last resort is slow, since it runs a program."""
    package = importlib.util.find_spec("executorch")
    for folder in (package and package.submodule_search_locations) or ():
        if _try(path := os.fsencode(Path(folder, _IN_EXECUTORCH)))[0]:
            return path
    if _try(None)[0]:
        return None
    from ctypes.util import find_library

    return os.fsencode(find_library("XNNPACK") or "") or None
