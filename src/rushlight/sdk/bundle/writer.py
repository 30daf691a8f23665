"""Builds a bundle's files for each platform, and writes all of them or none."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rushlight.errors import CompileError, FileError
from rushlight.format.atomic import atomic_write
from rushlight.format.program import ProgramFile
from rushlight.sdk.bundle import cmake
from rushlight.sdk.bundle.methods import Wiring
from rushlight.sdk.bundle.sources import Sources
from rushlight.sdk.library import MachineCode
from rushlight.sdk.toolchain import Toolchain

_Files = dict[str, Iterable[bytes | memoryview]]
_SHARED_NAMES = {"macos": "lib{}.dylib", "windows": "{}.dll", "wasi": ""}
_RUNNER_NAMES = {"windows": "{}-run.exe", "wasi": "{}-run.wasm", "android": ""}


@dataclass(frozen=True)
class Ingredients:
    """What a bundle needs of the compiler, beyond the program's file."""

    backends: Sequence[str] = ()
    wirings: Sequence[Wiring | str] = ()
    code: MachineCode | None = None


def require_name(name: object) -> None:
    is_identifier = isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name)
    if not is_identifier or name in ("rl", "rushlight", "RUSHLIGHT"):
        raise CompileError(
            f"A bundle's name prefixes its C functions, so it cannot be {name!r}. Use ASCII "
            "letters, digits and underscores, beginning with a letter."
        )


def require_native(backends: Sequence[str]) -> None:
    others = [name for name in backends if name not in ("native", "portable", "reference")]
    if others or "native" not in backends:
        other, *_ = *others, *backends, "reference"
        raise CompileError(
            f"A bundle holds only native code, and cannot use the {other} "
            'backend. Compile with backends=("native",), or save a .rush file instead.'
        )


def write_bundle(
    program: ProgramFile, ingredients: Ingredients, folder: str | os.PathLike[str], name: str
) -> list[Path]:
    require_name(name)
    require_native(ingredients.backends)
    if not isinstance(folder, str | os.PathLike):
        raise FileError(f"Cannot write a bundle to {folder!r}: it is not a path.")
    if refusals := "".join(wiring for wiring in ingredients.wirings if isinstance(wiring, str)):
        raise CompileError(
            f"A bundle holds only native code, which cannot run:{refusals}\n"
            "Move those parts out of the model, or save a .rush file, which runs them on NumPy."
        )
    code, wirings = ingredients.code, [w for w in ingredients.wirings if isinstance(w, Wiring)]
    assert code is not None
    sources, files = Sources(name, program, wirings, code), _Files()
    for platform in code.platforms:
        place = f"{platform}/" * (len(code.platforms) > 1)
        files |= {place + file: data for file, data in _build(name, sources, platform).items()}
    _write(Path(folder), files)
    return [Path(folder, file) for file in files]


def _build(name: str, sources: Sources, platform: str) -> _Files:
    toolchain, system = Toolchain.find(platform), platform.partition("-")[2]
    library, runner = sources.library(platform), sources.runner()
    objects = toolchain.compile_all(list(library.values()))
    static, shared = f"lib{name}.a", _SHARED_NAMES.get(system, "lib{}.so").format(name)
    built = {static: toolchain.archive(dict(zip(library, objects, strict=True)))}
    if shared:
        built[shared] = toolchain.link_shared(objects, shared)
    if program := _RUNNER_NAMES.get(system, "{}-run").format(name):
        # The kernels include no headers, so they suit any C library. The rest is compiled again.
        alone, (api, pool, *_) = toolchain.for_programs(), library.values()
        built[program] = alone.link_program([*alone.compile_all([runner, api, pool]), *objects[2:]])
    texts = {
        f"{name}.h": sources.header,
        f"{name}Config.cmake": cmake.package(name, platform, static, shared),
        "src/CMakeLists.txt": cmake.project(name, library),
        **{f"src/{file}": source.text for file, source in library.items()},
        f"src/{name}_run.c": runner.text,
    }
    built |= {file: text.encode() for file, text in texts.items()}
    return {f"{name}.weights": sources.weights.pieces(), **{x: [built[x]] for x in built}}


def _write(folder: Path, files: _Files) -> None:
    with ExitStack() as pending:
        for file, pieces in files.items():
            try:
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
            except (OSError, ValueError) as error:
                message = f"Cannot make the folder {folder}: {error}. Choose another."
                raise FileError(message) from error
            stream = pending.enter_context(atomic_write(folder / file))
            stream.writelines(pieces)
            stream.flush()
            if file.endswith("-run"):
                os.chmod(stream.name, 0o755)
