"""`rushlight upgrade`."""

from pathlib import Path
from typing import Annotated

import typer

from rushlight.cli import terminal
from rushlight.cli.report import print_report
from rushlight.format.reader import read_program


def command(
    old: Annotated[Path, typer.Argument(help="A .rush file from an earlier release.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .rush file to write. It may be OLD.")
    ],
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Skip the comparison with the old bytecode.")
    ] = False,
) -> None:
    """Give an old file its steps, so that it runs fast without its own code."""
    from rushlight.compiler.upgrade import upgrade_file

    with terminal.stages() as progress:
        report = upgrade_file(old, output, check=not no_check, progress=progress)
    print_report(output, read_program(output))
    terminal.say()
    for note in report.notes:
        terminal.say(note)
    for warning in report.warnings:
        terminal.warn(warning)
