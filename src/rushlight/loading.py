"""Opens a file of either kind. PyTorch Mobile's code is imported only when its file is met."""

import os
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeAlias

from rushlight.errors import InputError
from rushlight.format.mapping import reading
from rushlight.format.program import ProgramFile
from rushlight.format.reader import Source, read_program
from rushlight.format.recognition import is_pytorch_file
from rushlight.format.verifier import verify
from rushlight.runtime.inspection import describe
from rushlight.runtime.loader import fall_back, instantiate, thread_count
from rushlight.runtime.model import Model
from rushlight.runtime.pickling import Provenance

Kernels: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def load(
    path_or_bytes: Source,
    *,
    threads: int | None = None,
    kernels: Kernels | None = None,
    allow_native: bool = True,
    strict: bool = False,
) -> Model:
    """Opens a .rush file, or one of PyTorch Mobile's .ptl files.

    Args:
        path_or_bytes: The file's path, or its contents.
        threads: How many threads a call may use. By default, every core that the process may.
        kernels: The path of a kernel library that was saved separately, or several paths.
        allow_native: If false, none of the file's machine code is loaded.
        strict: If true, a region that cannot run on its backend is an error, not a warning.
    """
    paths, provenance = _paths(kernels), None
    if isinstance(path_or_bytes, str | os.PathLike):
        libraries = list(map(os.path.abspath, paths))
        provenance = Provenance.of(
            path_or_bytes,
            threads=threads,
            kernels=libraries,
            allow_native=allow_native,
            strict=strict,
        )
    if is_pytorch_file(path_or_bytes):
        model = _load_mobile_file(path_or_bytes, thread_count(threads), strict)
    else:
        file = read_program(path_or_bytes)
        start = partial(
            instantiate, threads=threads, kernels=paths, allow_native=allow_native, strict=strict
        )
        model = reading(file.mapping, start, file)
    model.provenance = provenance
    return model


def inspect(path: Source) -> dict[str, Any]:
    """Describes a file: its methods, where they run, its state, targets and sizes."""
    if is_pytorch_file(path):
        from rushlight.mobile.inspection import describe_mobile_file

        report = describe_mobile_file(path)
    else:
        report = describe(read_verified(path))
    report["sizes"]["file"] = (
        os.path.getsize(path) if isinstance(path, str | os.PathLike) else memoryview(path).nbytes
    )
    return report


def read_verified(source: Source) -> ProgramFile:
    """A file's program as it was written, before any upgrader."""
    if is_pytorch_file(source):
        from rushlight.mobile.reader import read_mobile_file

        return read_mobile_file(source).program
    program = read_program(source)
    verify(program)
    return program


def _load_mobile_file(source: Source, threads: int, strict: bool) -> Model:
    from rushlight.mobile.engine import ScriptEngine, pack_layers
    from rushlight.mobile.reader import read_mobile_file

    file = read_mobile_file(source)
    if reason := pack_layers(file.layers, threads):
        fall_back(file.program, "xnnpack backend here", reason, strict, depth=4)
    return Model(ScriptEngine(file))


def _paths(kernels: Kernels | None) -> list[str]:
    if kernels is None:
        return []
    paths: list[object] = [kernels]
    if isinstance(kernels, Iterable) and not isinstance(kernels, str | bytes):
        paths = list(kernels)
    names = [os.fsdecode(path) for path in paths if isinstance(path, str | os.PathLike)]
    if len(names) != len(paths):
        raise InputError("kernels must be the path of a kernel library, or a list of such paths.")
    return names
