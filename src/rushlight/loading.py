"""Opens a file of either kind. PyTorch Mobile's code is imported only when its file is met."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, get_args

from rushlight.errors import InputError
from rushlight.format.mapping import reading
from rushlight.format.program import ProgramFile
from rushlight.format.reader import Contents, Source, contents_of, decode, read_program
from rushlight.format.recognition import is_pytorch_file
from rushlight.format.verifier import verify
from rushlight.runtime.binding.file import CoreFile, GpuUse
from rushlight.runtime.budget import Budget, budget_for, checked_limit
from rushlight.runtime.inspection import describe
from rushlight.runtime.loader import fall_back, instantiate, thread_count
from rushlight.runtime.metering import metered
from rushlight.runtime.model import Model
from rushlight.runtime.pickling import Provenance

Kernels: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def load(
    path_or_bytes: Source,
    *,
    threads: int | None = None,
    kernels: Kernels | None = None,
    allow_native: bool | None = None,
    strict: bool = False,
    max_memory: int | None = None,
    gpu: GpuUse = "checked",
) -> Model:
    """Opens a .rush file, or one of PyTorch Mobile's .ptl files.

    Args:
        path_or_bytes: The file's path, or its contents.
        threads: How many threads a call may use. By default, every core that the process may.
        kernels: The path of a kernel library that was saved separately, or several paths.
        allow_native: Whether the file's machine code and shaders may run. By default they do only
            if this account compiled the file. False also rules out `kernels`.
        strict: If true, a region that cannot run on its backend is an error, not a warning.
        max_memory: The most bytes that the model and its clones may take, beyond the file. By
            default 4 GiB, with no cap if this account compiled it or `allow_native` is True.
        gpu: When a region that was compiled for Vulkan runs there. "checked": if its first call
            of about those sizes agrees with the CPU. "if_faster": if it is also faster.
            "unchecked": whenever it can.
    """
    if gpu not in get_args(GpuUse):
        raise InputError(f"gpu must be one of {list(get_args(GpuUse))}, not {gpu!r}.")
    if allow_native is not None and not isinstance(allow_native, bool):
        raise InputError(f"allow_native must be True, False or None, not {allow_native!r}.")
    limit = checked_limit(max_memory)
    return _load(path_or_bytes, None, threads, _paths(kernels), allow_native, strict, limit, gpu)


def load_again(pickled: Provenance) -> Model:
    return _load(pickled.path, pickled, **pickled.options_again())


def _load(
    source: Source,
    pickled: Provenance | None,
    threads: int | None,
    kernels: list[str],
    allow_native: bool | None,
    strict: bool,
    max_memory: int | None = None,
    gpu: GpuUse = "checked",
) -> Model:
    options: dict[str, Any] = {
        "threads": threads,
        "allow_native": allow_native,
        "strict": strict,
        "max_memory": max_memory,
        "gpu": gpu,
    }
    provenance = None
    if isinstance(source, str | os.PathLike):
        provenance = Provenance.of(source, kernels=list(map(os.path.abspath, kernels)), **options)
    if is_pytorch_file(source):
        if provenance and pickled:
            pickled.require_same_file(provenance)
        budget = budget_for(max_memory, is_trusted=bool(allow_native))
        model = _load_mobile_file(source, thread_count(threads), strict, budget)
    else:
        contents = contents_of(source)
        file, program = reading(contents.mapping, _open, contents, thread_count(threads))
        provenance = provenance and replace(provenance, digest=program.digest)
        if provenance and pickled:
            pickled.require_same_file(provenance)  # before any of its code can run
        start = partial(instantiate, file=file, kernels=kernels, **options)
        model = reading(contents.mapping, start, program)
    model.provenance = provenance
    return model


def _open(contents: Contents, threads: int) -> tuple[CoreFile, ProgramFile]:
    file = CoreFile(contents, threads)
    return file, decode(contents, file)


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


def _load_mobile_file(source: Source, threads: int, strict: bool, budget: Budget | None) -> Model:
    from rushlight.mobile.engine import ScriptEngine, pack_layers
    from rushlight.mobile.reader import read_mobile_file

    file = metered(budget, read_mobile_file, source)
    if reason := metered(budget, pack_layers, file.layers, threads):
        fall_back(file.program.name, "xnnpack backend here", reason, strict, depth=5)
    engine = metered(budget, ScriptEngine, file)
    engine.budget = budget
    return Model(engine)


def _paths(kernels: Kernels | None) -> list[str]:
    if kernels is None:
        return []
    paths: list[object] = [kernels]
    if isinstance(kernels, Iterable) and not isinstance(kernels, str | bytes):
        paths = list(kernels)
    names = [os.fsdecode(path) for path in paths if isinstance(path, str | os.PathLike)]
    if len(names) != len(paths) or any("\0" in name for name in names):
        raise InputError("kernels must be the path of a kernel library, or a list of such paths.")
    return names
