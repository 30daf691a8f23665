"""Bytes that are slow to make, kept on disk. Losing them costs only time."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rushlight.errors import FileError
from rushlight.format.atomic import atomic_write

_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class DiskCache:
    name: str

    def folder(self) -> Path | None:
        """None where nothing can be written, as without a home directory."""
        try:
            root = os.environ.get("RUSHLIGHT_CACHE_DIR") or Path(
                os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rushlight"
            )
            folder = Path(root, self.name).absolute()
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, RuntimeError):
            return None
        return folder if os.access(folder, os.W_OK) else None

    def read(self, key: bytes) -> bytes | None:
        if folder := self.folder():
            with suppress(OSError):
                saved = (folder / hashlib.sha256(key).hexdigest()).read_bytes()
                if hashlib.sha256(saved[_DIGEST_BYTES:]).digest() == saved[:_DIGEST_BYTES]:
                    return saved[_DIGEST_BYTES:]
        return None

    def write(self, key: bytes, data: bytes) -> None:
        if folder := self.folder():
            with (
                suppress(FileError),
                atomic_write(folder / hashlib.sha256(key).hexdigest()) as file,
            ):
                file.write(hashlib.sha256(data).digest() + data)
