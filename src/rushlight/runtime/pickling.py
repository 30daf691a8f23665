"""A model pickles as its path and options, so that another process maps the same file."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rushlight.errors import FileError

_END_BYTES = 1 << 16


@dataclass(frozen=True)
class Provenance:
    path: str
    fingerprint: bytes
    options: dict[str, Any]
    digest: bytes | None = None
    """Of the .rush file that was read. Unlike the fingerprint, it cannot be forged."""

    @staticmethod
    def of(path: str | os.PathLike[str], **options: object) -> "Provenance":
        return Provenance(os.path.abspath(path), _fingerprint(path), options)

    def options_again(self) -> dict[str, Any]:
        """Leave to run code was given to one file, and lapses where there is no telling which."""
        has_lapsed = self.digest is None and self.options["allow_native"]
        return {**self.options, "allow_native": None} if has_lapsed else self.options

    def require_same_file(self, other: "Provenance") -> None:
        if other.fingerprint != self.fingerprint or self.digest not in (None, other.digest):
            raise FileError(
                f"{self.path} has changed since the model that was pickled was loaded from it. "
                "Load it again, and pickle that."
            )


def _fingerprint(path: str | os.PathLike[str]) -> bytes:
    """A .rush file begins with the checksum of its checksums, and a .ptl file ends with its own."""
    hasher = hashlib.sha256()
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            hasher.update(file.read(_END_BYTES))
            file.seek(max(os.fstat(file.fileno()).st_size - _END_BYTES, 0))
            hasher.update(file.read())
    return hasher.digest()
