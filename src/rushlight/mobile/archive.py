"""The zip archive that holds a .ptl file's records."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from rushlight.errors import FileError
from rushlight.format.container import Malformed
from rushlight.format.reader import Source
from rushlight.format.recognition import FLATBUFFERS_IDENTIFIER, first_bytes

# Records may inflate to this many times the file's size, plus the allowance, in all.
MAX_INFLATION = 32
INFLATION_ALLOWANCE = 64 << 20

_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class Archive:
    """Records by their names below the archive's one folder."""

    def __init__(self, file: zipfile.ZipFile, size: int) -> None:
        self._file = file
        self._budget = MAX_INFLATION * size + INFLATION_ALLOWANCE
        entries = [entry for entry in file.infolist() if not entry.filename.endswith("/")]
        self.folder = entries[0].filename.partition("/")[0] if entries else ""
        self._entries = {
            entry.filename.partition("/")[2]: entry
            for entry in entries
            if entry.filename.startswith(f"{self.folder}/")
        }

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def names_in(self, folder: str) -> list[str]:
        prefix = f"{folder}/"
        return [name.removeprefix(prefix) for name in self._entries if name.startswith(prefix)]

    def read(self, name: str) -> bytes:
        entry = self._entries.get(name)
        if entry is None:
            raise Malformed(f"the record {name!r} is missing")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Malformed(f"the record {name!r} is compressed in a way that PyTorch never uses")
        self._budget -= entry.file_size
        if self._budget < 0:
            raise Malformed(f"its records inflate to over {MAX_INFLATION} times its size")
        try:
            with self._file.open(entry) as record:
                # One byte more reaches the end, where the checksum is compared.
                return record.read(entry.file_size + 1)
        except (*_ZIP_ERRORS, OSError) as error:
            raise Malformed(f"the record {name!r} cannot be read ({error})") from error


def label_of(source: Source) -> str:
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) else "The data given"


def stem_of(source: Source) -> str | None:
    return PurePath(os.fsdecode(source)).stem if isinstance(source, str | os.PathLike) else None


@contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    """Refuses PyTorch's other kinds of file, and turns damage found meanwhile into a FileError."""
    label = label_of(source)
    if first_bytes(source)[4:] == FLATBUFFERS_IDENTIFIER:
        raise FileError(
            f"{label} is a .ptl file in the FlatBuffers form (bytecode 9), and Rushlight reads the "
            "zip form (bytecode 4 to 8). Convert it with PyTorch: torch.jit.load(path)"
            '._save_for_lite_interpreter("model.ptl"), or save the original module that way, '
            "without _use_flatbuffer."
        )
    try:
        is_path = isinstance(source, str | os.PathLike)
        with open(label, "rb") if is_path else io.BytesIO(bytes(source)) as stream:  # type: ignore[arg-type]
            size = stream.seek(0, io.SEEK_END)
            try:
                file = zipfile.ZipFile(stream)
            except (*_ZIP_ERRORS, OSError) as error:
                raise Malformed("its zip directory is missing or unreadable") from error
            archive = Archive(file, size)
            if "bytecode.pkl" not in archive:
                raise FileError(f"{label} {_what_else(archive)}")
            yield archive
    except Malformed as problem:
        raise FileError(f"{label} is damaged: {problem}. Copy or save it again.") from problem
    except OSError as error:
        raise FileError(f"Cannot read {label}: {error.strerror or error}.") from error


def _what_else(archive: Archive) -> str:
    if "constants.pkl" in archive or archive.names_in("code"):
        return (
            "is a full TorchScript file, which holds source and no bytecode. Convert it to a .ptl "
            'file with PyTorch: torch.jit.load(path)._save_for_lite_interpreter("model.ptl").'
        )
    if "archive_format" in archive or archive.names_in("models"):
        return (
            "is a program from torch.export, not a .rush or .ptl file. "
            "Compile it first: `rushlight compile model.pt2 -o model.rush`."
        )
    if "data.pkl" in archive:
        return (
            "is a checkpoint from torch.save, which holds no program. "
            "Load it into its nn.Module, and give that to rushlight.compile."
        )
    return "is a zip archive, but not a .rush or .ptl file. Give the path of one of those."
