"""Where the compiled core lies, and in a checkout, the record of what it was made from."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from rushlight.format.atomic import atomic_write

_FOLDER = Path(__file__).parent / "lib"
_SUFFIXES = {"macos": "dylib", "windows": "dll"}


def library_path(platform: str) -> Path:
    return _FOLDER / f"rushlight-{platform}.{_SUFFIXES.get(platform.partition('-')[2], 'so')}"


def checksum(path: str | Path) -> int | None:
    """Of a file's contents, since git and container images change times. None if unreadable."""
    try:
        with open(path, "rb", buffering=0) as file:
            return zlib.crc32(file.read())
    except OSError:
        return None


def is_current(library: Path) -> bool:
    try:
        sources = json.loads(_record_of(library).read_bytes())
    except (OSError, ValueError):
        return False
    folder = library.parent
    return library.exists() and all(checksum(f"{folder}/{x}") == sources[x] for x in sources)


def replace(library: Path, code: bytes, sources: Mapping[Path, int | None]) -> None:
    """Stopped at any point, it leaves a whole library, and no record that misdescribes it."""
    _record_of(library).unlink(missing_ok=True)
    # Windows cannot replace a library that a process has loaded, so that is not tried in vain.
    if not library.exists() or library.read_bytes() != code:
        with atomic_write(library) as file:
            file.write(code)
    # Paths are relative, so that a copy of the checkout watches its own files.
    relative = {os.path.relpath(path, library.parent): was for path, was in sources.items()}
    with atomic_write(_record_of(library)) as record:
        record.write(json.dumps(relative, indent=0).encode())


def _record_of(library: Path) -> Path:
    return library.with_suffix(".json")
