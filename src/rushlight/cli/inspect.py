"""`rushlight inspect`."""

import json
from typing import Annotated

import typer

from rushlight.cli import options
from rushlight.cli.report import print_report
from rushlight.format.reader import read_program
from rushlight.runtime.inspection import inspect


def command(
    file: options.File,
    as_json: Annotated[bool, typer.Option("--json", help="Print every detail as JSON.")] = False,
) -> None:
    """Show a file's methods and where they run, without running any code from it."""
    if as_json:
        print(json.dumps(inspect(file), indent=2))
    else:
        print_report(file, read_program(file))
