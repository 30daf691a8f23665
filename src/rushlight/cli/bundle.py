"""`rushlight bundle`."""

from pathlib import Path
from typing import Annotated

import typer

import rushlight
from rushlight.cli import terminal
from rushlight.cli.building import Build, ModelVersion, NoCheck
from rushlight.cli.options import spliced


@spliced
def command(
    build: Build,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Prefixes the files and the functions.")
    ] = "model",
    no_check: NoCheck = False,
    model_version: ModelVersion = "1",
) -> None:
    """Compile a model into a C library, for devices with no Python."""
    from rushlight.sdk.bundle.writer import require_name, require_native
    from rushlight.sdk.folders import require_folder

    options = build.options()
    require_name(name)
    require_native(options.get("backends", ["native"]))
    require_folder(output, "a bundle")
    with terminal.stages() as progress:
        program = rushlight.compile(
            **options, check=not no_check, name=name, version=model_version, progress=progress
        )
        progress("Linking")
        written = program.bundle(output, name)
    terminal.list_files(output, written)
    terminal.say()
    for note in program.check_notes:
        terminal.say(note)
