"""GLSL to SPIR-V, through glslang as a library or as a program."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import util
from pathlib import Path
from typing import Any

import cffi

from rushlight.errors import CompileError, MissingDependencyError
from rushlight.runtime.cache import DiskCache

VARIABLE = "RUSHLIGHT_GLSLANG"
_COMPUTE_STAGE = 6
_CACHE = DiskCache("shaders")
_lock = threading.Lock()

# Slang's wrapper of glslang. It is internal to Slang, so the `vulkan` extra pins a release.
ffi: Any = cffi.FFI()
ffi.cdef("""
    typedef void (*output)(const void *data, size_t size, void *user);
    typedef struct {
        size_t size;
        const char *path;
        const void *begin, *end;
        output complain; void *complaints;
        output write; void *written;
        int stage;
        unsigned action, optimization, debugging;
        const char *target;
        int version[3];
        const char *entry;
    } request;
    int glslang_compile_1_2(request *);
""")


def find_compiler() -> Callable[[str], bytes]:
    if named := os.environ.get(VARIABLE):
        return _open(named)
    package = util.find_spec("slangpy")
    folders = (package and package.submodule_search_locations) or ()
    if library := next((p for f in folders for p in Path(f).glob("*slang-glslang*")), None):
        return _open(str(library))
    raise MissingDependencyError(
        "The vulkan backend needs a GLSL compiler. Install the `vulkan` extra with "
        f'pip install ".[vulkan]", or name a glslang program or library in {VARIABLE}.'
    )


@cache
def _open(name: str) -> Callable[[str], bytes]:
    if not {".so", ".dylib", ".dll"} & set(Path(name).suffixes) and (program := shutil.which(name)):
        return _cached(program, partial(_run_program, os.path.abspath(program)))
    try:
        library = ffi.dlopen(os.path.abspath(name) if os.path.isfile(name) else name)
        return _cached(name, partial(_call_library, library.glslang_compile_1_2))
    except (AttributeError, OSError):
        raise CompileError(
            f"{name!r} is neither a glslang program nor Slang's glslang library. Correct "
            f"{VARIABLE}, or unset it and install the `vulkan` extra."
        ) from None


def _cached(path: str, compile_shader: Callable[[str], bytes]) -> Callable[[str], bytes]:
    """A library that the system finds by name cannot be told from its next version."""
    if not os.path.isfile(path):
        return compile_shader
    # This file holds the options.
    compiler = hashlib.sha256(Path(path).read_bytes() + Path(__file__).read_bytes()).digest()
    return lambda source: _CACHE.get(compiler + source.encode(), partial(compile_shader, source))


def _call_library(compile_request: Callable[[object], int], source: str) -> bytes:
    written, complaints = bytearray(), bytearray()
    write, complain = (
        ffi.callback("output", lambda data, size, _, into=into: into.extend(ffi.buffer(data, size)))
        for into in (written, complaints)
    )
    text, path, entry = (ffi.new("char[]", s.encode()) for s in (source, "kernel.comp", "main"))
    request = ffi.new("request *")
    request.size, request.stage, request.version = ffi.sizeof("request"), _COMPUTE_STAGE, (1, 3, 0)
    request.path, request.begin, request.end = path, text, text + len(text) - 1
    request.entry, request.write, request.complain = entry, write, complain
    with _lock:
        status = compile_request(request)
    if status or not written:
        raise _failure(complaints.decode(errors="replace"))
    return bytes(written)


def _run_program(program: str, source: str) -> bytes:
    try:
        with tempfile.TemporaryDirectory(prefix="rushlight-") as folder:
            Path(folder, "kernel.comp").write_text(source)
            command = [program, *"-V --target-env vulkan1.1 kernel.comp -o kernel.spv".split()]
            outcome = subprocess.run(command, cwd=folder, capture_output=True, check=False)
            if outcome.returncode == 0:
                return Path(folder, "kernel.spv").read_bytes()
            raise _failure((outcome.stdout + outcome.stderr).decode(errors="replace"))
    except OSError as error:
        raise _failure(str(error)) from error


def _failure(complaint: str) -> CompileError:
    return CompileError(
        f"The GLSL compiler failed. If {VARIABLE} is set, it must name a recent glslang; "
        f"unset it to use the `vulkan` extra's.\n{complaint[:2000].strip()}"
    )
