"""What the fuzzer does with its bytes. Checksums are repaired, so that it reaches the verifier."""

import io
import struct
import warnings
import zipfile
import zlib
from contextlib import suppress

import rushlight
from rushlight.format import container
from rushlight.format.listing import disassemble
from tests.needs import ROOT

_SEPARATOR = b"\xfe\xed\xfa\xce"
_PTL = ROOT / "tests/ptl/fixtures"
_RUSH = [path.read_bytes() for path in sorted(ROOT.glob("tests/compatibility/fixtures/*/*.rush"))]


def _program_of(data):
    return data[container.HEADER_SIZE :][: struct.unpack_from("<Q", data, 24)[0]]


def rush_seeds():
    return [bytes([n]) + _program_of(data) for n, data in enumerate(_RUSH)]


def as_rush(data):
    """The first byte chooses a fixture, and the rest takes the place of its program."""
    original, program = _RUSH[sum(data[:1]) % len(_RUSH)], data[1:]
    segments = original[container.segments_start(len(_program_of(original))) :]
    start = container.segments_start(len(program))
    sizes = zlib.crc32(program), len(program), start + len(segments)
    versions = struct.unpack_from("<3I", original, len(container.MAGIC))
    return (container.Header(*versions, *sizes).pack() + program).ljust(start, b"\0") + segments


def ptl_seeds():
    for path in sorted(_PTL.glob("*.ptl")):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if "/code/" not in name]
            parts = [x for name in names for x in (name.encode(), archive.read(name))]
        if sum(map(len, parts)) < 1 << 15:
            yield _SEPARATOR.join(parts)


def as_ptl(data):
    """The bytes hold names and records in turn."""
    parts, file = data.split(_SEPARATOR), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, record in dict(zip(parts[::2], parts[1::2], strict=False)).items():
            archive.writestr(zipfile.ZipInfo(name[:200].decode("latin-1")), record)
    return file.getvalue()


READERS = {"rush": (rush_seeds, as_rush), "ptl": (ptl_seeds, as_ptl)}


def read(kind, data):
    """Says whether the file loads. Any exception that escapes is a fault."""
    with warnings.catch_warnings(action="ignore"), suppress(rushlight.RushlightError):
        file = READERS[kind][1](data)
        rushlight.inspect(file)
        disassemble(rushlight.load(file, allow_native=False, threads=1).program)
        return True
    return False
