"""`rushlight inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from rushlight.cli import options, page, terminal
from rushlight.cli.report import print_mobile_report, print_report, print_tiers
from rushlight.errors import InputError
from rushlight.format.atomic import atomic_write
from rushlight.format.listing import disassemble
from rushlight.format.recognition import is_pytorch_file
from rushlight.loading import inspect, read_verified
from rushlight.runtime.loader import up_to_date


def command(
    file: options.File,
    as_json: Annotated[bool, typer.Option("--json", help="Print every detail as JSON.")] = False,
    bytecode: Annotated[
        bool, typer.Option("--bytecode", help="Disassemble, before and after upgrading.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Write the graph and more as one web page.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="TRACE", help="For the page: what `profile -o` wrote.")
    ] = None,
) -> None:
    """Show a file's methods and where they will run, without running any code from it."""
    if profile and not html:
        raise typer.BadParameter("--profile needs --html")
    if html:
        _write_page(file, html, profile)
    elif as_json:
        print(json.dumps(inspect(file), indent=2))
    elif bytecode:
        _print_bytecode(file)
    elif is_pytorch_file(file):
        print_mobile_report(file, inspect(file))
    else:
        print_report(file, program := read_verified(file))
        print_tiers(program)


def _write_page(file: Path, path: Path, profile: Path | None) -> None:
    if is_pytorch_file(file):
        raise InputError("--html shows a .rush file. Migrate this one with `rushlight compile`.")
    text = page.render(file, read_verified(file), profile)
    if path.exists() and path.samefile(file):
        raise InputError(f"{path} is the model, and would be overwritten. Choose another.")
    with atomic_write(path) as stream:
        stream.write(text.encode(errors="replace"))
    terminal.say(f"Wrote {path}.")


def _print_bytecode(file: Path) -> None:
    program = read_verified(file)
    upgraded = up_to_date(program)
    listings = {"As written": program}
    if len(upgraded.functions) > len(program.functions):
        listings["Upgraded"] = upgraded
    for title, each in listings.items():
        terminal.say(f"{title}, for ATen operator version {each.aten_operator_version}", "bold")
        terminal.say("\n".join(disassemble(each)))
