"""Whether a file's machine code and shaders may run. docs/security.md gives the rule."""

from rushlight.format.program import ProgramFile
from rushlight.runtime import ledger
from rushlight.runtime.backends.base import Trust

ALLOWED = Trust(True, "allow_native=True lets its code run.")
FORBIDDEN = Trust(False, "allow_native=False forbids machine code and shaders.")
OWN = Trust(True, "this account compiled this file, so its code is trusted.")


def decide(program: ProgramFile, allow_native: bool | None) -> Trust:
    if allow_native is not None:
        return ALLOWED if allow_native else FORBIDDEN
    # A program with no digest was never in a file: this process has just built it.
    if program.digest is None or ledger.holds(program.digest):
        return OWN
    doubt = "this account did not compile this file"
    if problem := ledger.problem():
        doubt = f"this account has no record of compiling this file ({problem})"
    reason = (
        f"{doubt}, so the file is not trusted. If you trust it as you would a program, "
        "pass allow_native=True or --allow-native."
    )
    return Trust(False, reason)
