"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rushlight.errors import InputError
from rushlight.runtime.model import Model
from rushlight.tasks.generation.recipe import GenerationRecipe

File = Annotated[Path, typer.Argument(metavar="FILE", help="A .rush or .ptl file.")]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[INPUTS]...",
        help="Images, sentences, files of lines (- is standard input), .npy or .npz files, or "
        "numbers: by position, or as NAME=VALUE.",
    ),
]
MethodName = Annotated[
    str | None, typer.Option("--method", metavar="NAME", help="The method, if there are several.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="By default, every core that may be used.")
]
Kernels = Annotated[
    Path | None, typer.Option(metavar="LIBRARY", help="The kernels, if they were saved apart.")
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Fail rather than fall back to a slower backend.")
]
NoNative = Annotated[bool, typer.Option("--no-native", help="Run no machine code from the file.")]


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
