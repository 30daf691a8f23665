"""`rushlight bundle`."""

from pathlib import Path
from typing import Annotated

import typer

import rushlight
from rushlight.cli import terminal
from rushlight.cli.building import Build, ModelVersion, NoCheck
from rushlight.cli.options import spliced
from rushlight.errors import FileError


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

    options = build.options()
    require_name(name)
    require_native(options.get("backends", ["native"]))
    if output.exists() and not output.is_dir():
        raise FileError(f"Cannot write a bundle into {output}, which is a file. Name a folder.")
    with terminal.stages() as progress:
        program = rushlight.compile(
            **options, check=not no_check, name=name, version=model_version, progress=progress
        )
        progress("Linking")
        written = program.bundle(output, name)
    terminal.say(str(output), "bold")
    sizes = ((path, terminal.with_unit(path.stat().st_size, "B")) for path in written)
    terminal.table(((str(path.relative_to(output)), size) for path, size in sizes), "<>")
    terminal.say()
    for note in program.check_notes:
        terminal.say(note)
