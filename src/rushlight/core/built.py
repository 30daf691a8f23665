"""Where the compiled core lies, and in a checkout, the record of what it was made from."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from rushlight.format.atomic import atomic_write

Stamp: TypeAlias = list[int] | None

_FOLDER = Path(__file__).parent / "lib"
_SUFFIXES = {"macos": "dylib", "windows": "dll"}


def library_path(platform: str) -> Path:
    return _FOLDER / f"rushlight-{platform}.{_SUFFIXES.get(platform.partition('-')[2], 'so')}"


def stamp(path: str | Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def record_sources(library: Path, sources: Mapping[Path, Stamp]) -> None:
    """Paths are relative, so that a copy of the checkout watches its own files."""
    files = {**sources, library: stamp(library)}
    stamps = {os.path.relpath(path, library.parent): was for path, was in files.items()}
    with atomic_write(_record_of(library)) as record:
        record.write(json.dumps(stamps, indent=0).encode())


def is_current(library: Path) -> bool:
    try:
        stamps = json.loads(_record_of(library).read_bytes())
    except (OSError, ValueError):
        return False
    folder = library.parent
    return all(stamp(f"{folder}/{name}") == was for name, was in stamps.items())


def _record_of(library: Path) -> Path:
    return library.with_suffix(".json")
