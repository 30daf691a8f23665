"""Bytes that are slow to make, kept on disk. Losing them costs only time."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, get_args

from rushlight.errors import FileError, InputError
from rushlight.format.atomic import atomic_write

Kind = Literal["native", "shaders", "unicode", "vulkan"]

LIMIT_VARIABLE = "RUSHLIGHT_CACHE_MB"
_DEFAULT_LIMIT_MB = 2000
_SLACK = 1 / 8
"""The share of the limit that eviction leaves free, to be written before it looks again."""

_DIGEST_BYTES = hashlib.sha256().digest_size
_OWN_NAME = re.compile(r"[0-9a-f]{64}|zig|[0-9a-f]{16}\.gpu(\.[0-9a-f]+)?|\.rushlight-\w+\.tmp")
"""The folder may be one in which the user keeps other things."""
_BUSY_SECONDS = 600


@dataclass(frozen=True)
class DiskCache:
    """All kinds share one limit. Past it, what has gone longest unused is deleted."""

    name: Kind
    _room: ClassVar[dict[tuple[Path, int], float]] = {}
    """By root and limit, the bytes that this process may write before it measures again."""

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

    def workspace(self, name: Literal["zig"]) -> Path | None:
        """A folder for a tool's own cache, which is evicted whole."""
        if folder := self.folder():
            with suppress(OSError):
                os.utime(folder / name)
        return folder and folder / name

    def lent_folder(self) -> Path | None:
        """For the core to write to. Since it evicts nothing, a process first makes room."""
        if (folder := self.folder()) and (key := (folder.parent, limit_bytes())) not in self._room:
            self._room[key] = _evict(*key)
        return folder

    def get(self, key: bytes, make: Callable[[], bytes]) -> bytes:
        if (data := self.read(key)) is None:
            self.write(key, data := make())
        return data

    def read(self, key: bytes) -> bytes | None:
        if folder := self.folder():
            with suppress(OSError):
                path = folder / hashlib.sha256(key).hexdigest()
                saved = path.read_bytes()
                if hashlib.sha256(saved[_DIGEST_BYTES:]).digest() == saved[:_DIGEST_BYTES]:
                    os.utime(path)
                    return saved[_DIGEST_BYTES:]
        return None

    def write(self, key: bytes, data: bytes) -> None:
        if folder := self.folder():
            limit = limit_bytes()
            with (
                suppress(FileError),
                atomic_write(folder / hashlib.sha256(key).hexdigest()) as file,
            ):
                file.write(hashlib.sha256(data).digest() + data)
            room = self._room.get((folder.parent, limit), 0) - len(data) - _DIGEST_BYTES
            self._room[folder.parent, limit] = room if room >= 0 else _evict(folder.parent, limit)


def limit_bytes() -> int:
    setting = os.environ.get(LIMIT_VARIABLE, "").strip() or str(_DEFAULT_LIMIT_MB)
    if not setting.isdecimal():
        raise InputError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, not {setting!r}.")
    return int(setting) * 1_000_000


class _Entry(NamedTuple):
    used: float
    nbytes: int
    path: Path


def _evict(root: Path, limit: int) -> float:
    """Returns how much may be written before it is needed again."""
    entries = sorted(entry for kind in get_args(Kind) for entry in _entries(root / kind))
    total = sum(entry.nbytes for entry in entries)
    for used, nbytes, path in entries:
        if total <= limit * (1 - _SLACK):
            break
        is_cached_file = len(path.name) == 2 * _DIGEST_BYTES
        # Another process may be in the middle of writing anything else.
        if is_cached_file or time.time() - used > _BUSY_SECONDS:
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
                total -= nbytes
    return limit * _SLACK


def _entries(folder: Path) -> list[_Entry]:
    entries = []
    for path in folder.glob("*"):
        if _OWN_NAME.fullmatch(path.name):
            with suppress(OSError):  # another process has just evicted it
                status = path.lstat()
                inside = (part.lstat().st_size for part in path.rglob("*")) if path.is_dir() else ()
                entries.append(_Entry(status.st_mtime, status.st_size + sum(inside), path))
    return entries
