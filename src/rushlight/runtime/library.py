"""Opens the core library. A wheel brings it, and a checkout builds it whenever it is stale."""

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import Any

from rushlight.core import built
from rushlight.errors import MissingDependencyError
from rushlight.runtime import cpu
from rushlight.runtime.generated import core_ffi

ffi: Any = core_ffi.ffi


@cache
def open_core() -> Any:
    """The library as cffi sees it."""
    # cffi would unload what it opened itself, at exit, while workers may still be inside it.
    return ffi.dlopen(ffi.cast("void *", open_library()._handle))


def open_library() -> ctypes.CDLL:
    if isinstance(outcome := _try_to_open(), str):
        raise MissingDependencyError(outcome)
    return outcome


def new_options() -> Any:
    return ffi.new("rushlight_options *", {"bytes": ffi.sizeof("rushlight_options")})


def c_string(text: str) -> Any:
    return ffi.new("char[]", text.encode("utf-8", "surrogatepass"))


def text_of(pointer: Any) -> str:
    return str(ffi.string(pointer), "utf-8", "replace")


@cache
def _try_to_open() -> ctypes.CDLL | str:
    """A failure is remembered too, or every load would wait for the same failing build."""
    library = built.library_path(cpu.host_platform())
    if (builder := _builder()) and not built.is_current(library):
        import subprocess  # which would add a twentieth to every start

        ended = subprocess.run(
            [sys.executable, builder], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        if ended.returncode:
            complaint = ended.stderr.decode(errors="replace").strip()
            return f"{builder} could not build the core library. {complaint}"
    try:
        return ctypes.CDLL(str(library))
    except OSError as error:
        return (
            f"The core library cannot be loaded ({error}). Install Rushlight with pip, on Linux, "
            "macOS or Windows, in a folder from which programs may run."
        )


def _builder() -> Path | None:
    """None unless the package lies in a checkout."""
    packages = Path(__file__).parents[2]
    script = packages.parent / "scripts" / "build-core.py"
    return script if packages.name == "src" and script.exists() else None
