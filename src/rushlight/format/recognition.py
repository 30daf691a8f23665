"""Tells PyTorch's files from ours by their first bytes. It is imported for every load."""

import os

from rushlight.format.reader import Source

ZIP_MAGIC = b"PK\x03\x04"
FLATBUFFERS_IDENTIFIER = b"PTMF"


def is_pytorch_file(source: Source) -> bool:
    """Whatever cannot be looked into is left to the .rush reader, which says why."""
    start = first_bytes(source)
    return start[:4] == ZIP_MAGIC or start[4:8] == FLATBUFFERS_IDENTIFIER


def is_torchscript_file(path: os.PathLike[str]) -> bool:
    """A .ptl file of either form, or a full TorchScript one, as against torch.export's."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (OSError, ValueError, zipfile.BadZipFile):
        return first_bytes(path)[4:] == FLATBUFFERS_IDENTIFIER or os.fspath(path).endswith(".ptl")


def first_bytes(source: Source) -> bytes:
    try:
        if isinstance(source, bytes | bytearray | memoryview):
            return bytes(source[:8])[:8]
        if isinstance(source, str | os.PathLike) and os.path.isfile(source):
            with open(source, "rb") as file:
                return file.read(8)
    except (OSError, TypeError, ValueError):
        pass
    return b""
