"""Arguments that several commands share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, cast

import typer

from rushlight.errors import InputError
from rushlight.loading import load
from rushlight.runtime.binding.file import GpuUse
from rushlight.runtime.model import Model
from rushlight.tasks.generation.recipe import GenerationRecipe

File = Annotated[Path, typer.Argument(metavar="FILE", help="A .rush or .ptl file.")]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[INPUTS]...",
        help="Images, recordings, texts, files of lines (- is standard input) or folders. Or .npy "
        "files, .npz files and numbers: by position, or as NAME=VALUE.",
    ),
]
MethodName = Annotated[
    str | None, typer.Option("--method", metavar="NAME", help="The method, if there are several.")
]


def _byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([KMGT])(?:i?B)?|B?)", text, re.IGNORECASE)
    count = (
        int(Fraction(match[1]) * 1024 ** " KMGT".index((match[2] or " ").upper())) if match else 0
    )
    if count < 1:
        raise typer.BadParameter(f"{text!r} is not a size, such as 500000000, 512M or 1.5G")
    return count


class GpuChoice(StrEnum):
    CHECKED = "checked"
    IF_FASTER = "if-faster"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Opening:
    """A file, and the options of each command that runs one."""

    file: File
    threads: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="By default, every core that may be used."),
    ] = None
    kernels: Annotated[
        Path | None, typer.Option(metavar="LIBRARY", help="The kernels, if they were saved apart.")
    ] = None
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail rather than fall back to a slower backend.")
    ] = False
    allow_native: Annotated[
        bool, typer.Option("--allow-native", help="Run the file's code, whoever compiled it.")
    ] = False
    no_native: Annotated[
        bool, typer.Option("--no-native", help="Run none of the file's machine code or shaders.")
    ] = False
    max_memory: Annotated[
        int | None,
        typer.Option(
            parser=_byte_count,
            metavar="BYTES",
            help="The most memory that the model may take, such as 512M or 8G. By default, 4G "
            "for a file that is not trusted.",
        ),
    ] = None
    gpu: Annotated[
        GpuChoice,
        typer.Option(
            help="Use the GPU if it agrees with the CPU, if it is also faster, or always."
        ),
    ] = GpuChoice.CHECKED

    def __post_init__(self) -> None:
        if self.allow_native and self.no_native:
            raise typer.BadParameter("give --allow-native or --no-native, not both")

    def load(self) -> Model:
        return load(
            self.file,
            threads=self.threads,
            kernels=self.kernels,
            allow_native=False if self.no_native else self.allow_native or None,
            strict=self.strict,
            max_memory=self.max_memory,
            gpu=cast(GpuUse, self.gpu.name.lower()),
        )


def spliced(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of the command's first parameter, a dataclass, in its place.

    The first field stays the first argument, and the rest follow the command's own options.
    """
    group, *own = signature(command).parameters.values()
    shared = signature(group.annotation).parameters
    first, *rest = shared.values()

    @wraps(command)
    def run(**given: object) -> None:
        command(group.annotation(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in (first, *own, *rest)]
    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def choose_method(model: Model, name: str | None) -> str:
    methods = model.methods
    if name is None and len(methods) == 1:
        return methods[0]
    if (chosen := "forward" if name is None else name) in methods:
        return chosen
    if name is None and GenerationRecipe.NAME in model.program.assets:
        raise InputError(
            "This file is a language model. Use `rushlight generate`, or choose one of "
            f"{', '.join(methods)} with --method."
        )
    problem = "This file has several methods" if name is None else f"There is no method {name!r}"
    raise InputError(f"{problem}. Choose one of {', '.join(methods)} with --method.")
