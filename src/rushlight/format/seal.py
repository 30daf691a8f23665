"""What follows the code in a library that is saved apart: the files that it was built for.

A kernel takes its file's word for the size of each buffer, so a matching id is not enough.
"""

from collections.abc import Collection

from rushlight.format.container import DIGEST_BYTES

_MARK = b"RUSHSEAL"
_BYTES = 2 * DIGEST_BYTES + len(_MARK)


def seal(apart: bytes, embedded: bytes) -> bytes:
    """Takes the digests of one program, saved without its code and with it."""
    return apart + embedded + _MARK


def unseal(library: bytes) -> tuple[bytes, Collection[bytes] | None]:
    """Its code, and the digests if it has a seal."""
    if not library.endswith(_MARK):
        return library, None
    digests = library[-_BYTES : -len(_MARK)]
    return library[:-_BYTES], (digests[:DIGEST_BYTES], digests[DIGEST_BYTES:])
