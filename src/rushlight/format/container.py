"""The outside of a .rush file: the header, and the segments that follow the program."""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rushlight.errors import FileError
from rushlight.format.alignment import PAGE_ALIGNMENT, round_up
from rushlight.format.deferred import Deferred, spans_of
from rushlight.format.dtypes import raw_bytes
from rushlight.format.program import ATEN_OPERATOR_VERSION, OWN_OPERATOR_VERSION

MAGIC = b"\x89RUSH\r\n\x1a"
FORMAT_VERSION = 2
SEGMENT_VERSION = 1
HEADER_SIZE = 64
MAX_REPEATS = 4
"""Tables may share their parts. Written out, a program may be this many times its length."""

_FIELDS = struct.Struct("<8sIIIIQQ20x")
_CHECKSUM = struct.Struct("<I")

_COMPILE = "Compile the PyTorch model with `rushlight compile` or rushlight.compile()."
IF_EMPTY = "it is empty. Copy or compile it again."
STRANGERS: dict[str, list[dict[int, bytes]]] = {
    "it is a zip archive, such as PyTorch's .pt2 or .ptl. Compile the model first: "
    "`rushlight compile model.pt2 -o model.rush`.": [{0: b"PK\x03\x04"}],
    "it is machine code. A library of kernels goes in `kernels=`, beside its .rush file.": [
        {0: b"\x7fELF"},
        {0: b"\xcf\xfa\xed\xfe"},
        {0: b"MZ"},
    ],
    "it is a Git LFS pointer. Fetch the real file with `git lfs pull`.": [
        {0: b"version https://git-lfs"}
    ],
    "it is a NumPy array. Give the model first, and then its inputs.": [{0: b"\x93NUMPY"}],
    f"it looks like an ONNX model. {_COMPILE}": [{0: b"\x08", 2: b"\x12"}, {0: b"\x08", 2: b":"}],
    f"it looks like a checkpoint (a pickle or safetensors). {_COMPILE}": [{0: b"\x80"}, {8: b'{"'}],
    f"it does not start with the signature of one. {_COMPILE}": [{}],
}
"""What to say of a file that is not ours, by the bytes that it has at some offsets."""


class Malformed(Exception):
    """A file contradicts itself. The message is a clause that says how."""


class Header(NamedTuple):
    format_version: int
    aten_operator_version: int
    own_operator_version: int
    program_checksum: int
    program_length: int
    file_length: int

    def pack(self) -> bytes:
        fields = _FIELDS.pack(MAGIC, *self)
        return fields + _CHECKSUM.pack(zlib.crc32(fields))

    @staticmethod
    def unpack(data: bytes | memoryview) -> "Header":
        return Header(*_FIELDS.unpack_from(data)[1:])


HEADER_OFFSETS = {
    **{name: struct.calcsize(_FIELDS.format[: 3 + n]) for n, name in enumerate(Header._fields)},
    "checksum": _FIELDS.size,
}


@dataclass(frozen=True)
class Segment:
    """A segment to write. Its chunks are views of the data where it already lies, or make it."""

    kind: int
    offset: int
    chunks: Sequence[bytes | memoryview | Deferred]

    @property
    def length(self) -> int:
        return sum(x.nbytes if isinstance(x, Deferred) else len(x) for x in self.chunks)

    def pieces(self) -> Iterator[bytes | memoryview]:
        for chunk in self.chunks:
            if isinstance(chunk, Deferred):
                yield from (raw_bytes(chunk[rows]).data for rows in spans_of(chunk))
            else:
                yield chunk

    def checksum(self) -> int:
        checksum = 0
        for piece in self.pieces():
            checksum = zlib.crc32(piece, checksum)
        return checksum


def segments_start(program_length: int) -> int:
    return round_up(HEADER_SIZE + program_length, PAGE_ALIGNMENT)


def assemble(
    program: bytes, segments: Sequence[Segment], aten_version: int, own_version: int
) -> Iterator[bytes | memoryview]:
    """The file, piece by piece."""
    start = segments_start(len(program))
    position = HEADER_SIZE + len(program)
    end = start + segments[-1].offset + segments[-1].length if segments else position
    checksum = zlib.crc32(program)
    yield Header(FORMAT_VERSION, aten_version, own_version, checksum, len(program), end).pack()
    yield program
    for segment in segments:
        yield bytes(start + segment.offset - position)
        yield from segment.pieces()
        position = start + segment.offset + segment.length


def digest(
    header: bytes | memoryview, program: bytes | memoryview, libraries: Iterable[bytes | memoryview]
) -> bytes:
    """Identifies a file's code, and all that tells that code how much memory it has.

    Weights and assets count only by their checksums, which the program holds. No code reads an
    asset, and a kernel checks an index from a weight as it does any other.
    """
    hasher = hashlib.sha256()
    for part in (header, program, *libraries):
        hasher.update(part)
    return hasher.digest()


def read_header(data: memoryview, label: str) -> Header:
    if data[: len(MAGIC)] != MAGIC[: len(data)] or not data:
        raise FileError(f"{label} is not a .rush file: {_identify(bytes(data[:256]))}")
    if len(data) < HEADER_SIZE:
        raise Malformed("it ends inside its header")
    header = Header.unpack(data)
    is_intact = _CHECKSUM.unpack_from(data, _FIELDS.size)[0] == zlib.crc32(data[: _FIELDS.size])
    for what, found, supported in (
        ("format", header.format_version, FORMAT_VERSION),
        ("ATen operator", header.aten_operator_version, ATEN_OPERATOR_VERSION),
        ("Rushlight operator", header.own_operator_version, OWN_OPERATOR_VERSION),
    ):
        if found > supported:
            doubt = "" if is_intact else " Its header fails its checksum, so it may be damaged."
            raise FileError(f"{newer_than_release(label, what, found, supported)}{doubt}")
    if not is_intact:
        raise Malformed("its header fails its checksum")
    if header.file_length != len(data):
        problem = "truncated" if len(data) < header.file_length else "too long"
        raise Malformed(f"it is {problem}, with {len(data)} bytes of {header.file_length}")
    return header


def newer_than_release(label: str, what: str, found: int, supported: int) -> str:
    return (
        f"{label} has {what} version {found}, and this release reads up to version {supported}. "
        "Upgrade Rushlight here, or compile the model again with this release."
    )


def checked_span(data: memoryview, start: int, length: int, checksum: int, what: str) -> memoryview:
    if start + length > len(data):
        raise Malformed(f"{what} lies past the end")
    span = data[start : start + length]
    if zlib.crc32(span) != checksum:
        raise Malformed(f"{what} fails its checksum")
    return span


def _identify(start: bytes) -> str:
    if not start:
        return IF_EMPTY
    return next(
        advice
        for advice, kinds in STRANGERS.items()
        if any(all(start.startswith(mark, at) for at, mark in kind.items()) for kind in kinds)
    )
