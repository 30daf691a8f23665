"""Gives a format 1 file its steps. None of the file's code runs meanwhile.

rebuilding  lifts each function's bytecode, and lowers it to steps
gathering   makes portable regions of what ran on NumPy
check       holds the steps to the old bytecode, on `inputs` and with `stand_ins`
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from rushlight.compiler.tokenizer import with_tables
from rushlight.compiler.upgrade.check import Checker
from rushlight.compiler.upgrade.rebuilding import Rebuilder
from rushlight.errors import CompileError, FileError, MissingDependencyError
from rushlight.format.atomic import atomic_write
from rushlight.format.bytecode import interpreted_functions, is_built_in, operator_names
from rushlight.format.mapping import reading
from rushlight.format.program import Method, ProgramFile
from rushlight.format.reader import read_program
from rushlight.format.recognition import is_pytorch_file
from rushlight.format.tokenizer import TABLES
from rushlight.format.verifier import verify
from rushlight.format.writer import digest_of, to_bytes
from rushlight.reference.interpreter import BOOKKEEPING
from rushlight.runtime import ledger
from rushlight.tasks.refusals import NoTables


class Report(NamedTuple):
    notes: list[str]
    warnings: list[str]


def upgrade_file(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    check: bool = True,
    progress: Callable[[str], None] = lambda stage: None,
) -> Report:
    """The destination is written whole or not at all, and may be the source."""
    if is_pytorch_file(source):
        raise FileError(
            f"{source} is one of PyTorch's files, not a .rush file. "
            f"Make one from it: `rushlight compile {source} -o {destination}`."
        )
    old = read_program(source)
    verify(old)
    report = Report([], [])

    def contents() -> tuple[bytes, bytes]:
        if any(f.handle and f.handle.steps is not None for f in old.functions):
            report.notes.append(f"{source} already has its steps, which were not changed.")
            new = old
        else:
            new = _upgraded(old, check, progress, report)
        new = replace(new, assets=_with_tokenizer_tables(new.assets, report))
        for method in new.methods:
            report.notes.extend(_what_is_left(new, method))
        progress("Saving")
        return to_bytes(new), digest_of(new)

    # Opened first, so that a bad destination is refused before the work.
    with atomic_write(destination) as file:
        data, digest = reading(old.mapping, contents)
        file.write(data)
    if old.digest and ledger.holds(old.digest):
        ledger.add(digest)
    elif old.libraries or old.has_regions_on("vulkan"):
        report.notes.append(
            "This account did not compile the file, so its machine code and shaders still run "
            "only with allow_native=True or --allow-native."
        )
    return report


def _upgraded(
    old: ProgramFile, check: bool, progress: Callable[[str], None], report: Report
) -> ProgramFile:
    progress("Lowering the bytecode to steps")
    try:
        rebuilder = Rebuilder(old)
        new = rebuilder.program()
        verify(new)
        checker = Checker(old, new)
    except Exception as error:  # The verifier knows no types, so bytecode can be wrong in any way.
        raise CompileError(
            f"The model {old.name!r} cannot be upgraded: {str(error).rstrip('.') or repr(error)}. "
            "Compile it again with this release. If the file runs, please report this."
        ) from error
    if check:
        progress("Checking against the old bytecode on NumPy")
    for method in old.methods:
        learned = rebuilder.learned[method.name]
        report.warnings.extend(f"{obstacle}." for obstacle in learned.obstacles)
        if not check:
            report.notes.append(f"{method.name} was not checked.")
        elif why := checker.check(method, learned.samples, learned.custom_nodes):
            report.warnings.append(f"{method.name} could not be checked: {why}.")
        else:
            report.notes.append(f"{method.name} gives the old bytecode's answers.")
    return new


def _with_tokenizer_tables(assets: Mapping[str, bytes], report: Report) -> dict[str, bytes]:
    try:
        new = with_tables(assets)
    except (FileError, MissingDependencyError) as error:
        report.warnings.append(f"The tokenizer was not made into tables. {error}")
        return dict(assets)
    if refusal := NoTables.find(new):
        report.warnings.append(str(refusal))
    elif TABLES in new.keys() - assets.keys():
        report.notes.append("The tokenizer now has tables, so C takes text too.")
    return new


def _what_is_left(program: ProgramFile, method: Method) -> list[str]:
    def has_steps(index: int) -> bool:
        handle = program.functions[index].handle
        return handle is not None and handle.steps is not None

    interpreted = interpreted_functions(program, [method.function], has_steps)
    names = {name for index in interpreted for name in operator_names(program.functions[index])}
    built_in = sorted(filter(is_built_in, names - BOOKKEEPING))
    lines = [f"{method.name} needs no NumPy kernel."]
    if built_in:
        lines = [f"{method.name} still needs NumPy for {', '.join(built_in)}."]
    if custom := sorted(name for name in names if not is_built_in(name)):
        lines.append(f"{method.name} still needs the custom operators {', '.join(custom)}.")
    return lines
