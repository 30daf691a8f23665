"""Refuses what cannot be a bundle, and builds a bundle's files for each platform."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rushlight.errors import CompileError
from rushlight.format.program import ProgramFile
from rushlight.sdk import binaries, recipes
from rushlight.sdk.bundle.sources import Sources
from rushlight.sdk.folders import require_folder, write_folder
from rushlight.sdk.library import MachineCode
from rushlight.sdk.toolchain import Toolchain


@dataclass(frozen=True)
class Ingredients:
    """What a bundle needs of the compiler, beyond the program's file."""

    backends: Sequence[str] = ()
    leftovers: Sequence[str] = ()
    """Lines that say what native code does not run."""
    code: MachineCode | None = None
    complete_code: Callable[[], MachineCode] | None = None
    """Adds the levels that only a bundle needs, if there are any."""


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
    require_folder(folder, "a bundle")
    if refusals := "".join(f"\n  {line}" for line in ingredients.leftovers):
        raise CompileError(
            f"A bundle holds only native code, which cannot run:{refusals}\n"
            "Move those parts out of the model, or save a .rush file, which Python can run."
        )
    code = ingredients.complete_code() if ingredients.complete_code else ingredients.code
    assert code is not None
    sources, files = Sources(name, program, code), dict[str, bytes]()
    for platform in code.platforms:
        place = f"{platform}/" * (len(code.platforms) > 1)
        files |= {place + file: data for file, data in _build(name, sources, platform).items()}
    return write_folder(Path(folder), files)


def _build(name: str, sources: Sources, platform: str) -> dict[str, bytes]:
    toolchain, library, runner = (
        Toolchain.find(platform),
        sources.library(platform),
        sources.runner(),
    )
    weights = f'set({name}_WEIGHTS "{recipes.HERE}/{name}.weights")\n'
    texts = {
        f"{name}.h": sources.header,
        f"{name}Config.cmake": recipes.cmake_package(name, platform) + weights,
        "src/CMakeLists.txt": recipes.cmake_project(name, library),
        **{f"src/{file}": source.text for file, source in library.items()},
        f"src/{name}_run.c": runner.text,
    }
    return {
        f"{name}.weights": sources.weights,
        **binaries.build_libraries(toolchain, name, library),
        binaries.runner_name(name, platform): binaries.build_runner(toolchain, runner, library),
        **{file: text.encode() for file, text in texts.items()},
    }
