"""Whether a file's machine code and shaders may run. docs/security.md gives the rule."""

from collections.abc import Collection
from typing import NamedTuple

from rushlight.format.container import DIGEST_BYTES
from rushlight.format.program import ProgramFile
from rushlight.runtime import ledger
from rushlight.runtime.backends.base import Unavailable

REMEDY = "If you trust the file as you would a program, pass allow_native=True or --allow-native."

_SEAL_MARK = b"RUSHSEAL"
_SEAL_BYTES = 2 * DIGEST_BYTES + len(_SEAL_MARK)


class Trust(NamedTuple):
    is_granted: bool
    reason: str
    digest: bytes | None = None
    """A stranger's file's, for which a library that the application names may still vouch."""

    def require(self) -> None:
        if not self.is_granted:
            raise Unavailable(self.reason)


ALLOWED = Trust(True, "allow_native=True lets its code run.")
FORBIDDEN = Trust(False, "allow_native=False forbids machine code and shaders.")
OWN = Trust(True, "this account compiled it.")


def decide(program: ProgramFile, allow_native: bool | None) -> Trust:
    if allow_native is not None:
        return ALLOWED if allow_native else FORBIDDEN
    # A program with no digest was never in a file: this process has just built it.
    if program.digest is None or ledger.holds(program.digest):
        return OWN
    doubt = "this account did not compile this file"
    if problem := ledger.problem():
        doubt = f"this account has no record of the files that it compiled ({problem})"
    return Trust(False, f"{doubt}, so the file's code is not trusted. {REMEDY}", program.digest)


def seal(apart: bytes, embedded: bytes) -> bytes:
    """What follows the code in a library that is saved apart: the digests of its program's files.

    A kernel takes its file's word for the size of each buffer, so its id alone is not enough.
    """
    return apart + embedded + _SEAL_MARK


def unseal(library: bytes) -> tuple[bytes, Collection[bytes] | None]:
    """Its code, and the digests of the files that it was built for, if it says."""
    if not library.endswith(_SEAL_MARK):
        return library, None
    code, digests = library[:-_SEAL_BYTES], library[-_SEAL_BYTES : -len(_SEAL_MARK)]
    return code, (digests[:DIGEST_BYTES], digests[DIGEST_BYTES:])
