"""Writes all of a folder's files, or none."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from rushlight.errors import FileError
from rushlight.format.atomic import atomic_write


def require_folder(folder: object, what: str) -> None:
    """Refuses a destination before any time is spent on what goes there."""
    if not isinstance(folder, str | os.PathLike):
        raise FileError(f"Cannot write {what} to {folder!r}: it is not a path.")
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise FileError(f"Cannot write {what} into {folder}, which is a file. Name a folder.")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Nothing takes its name until everything is on disk. Other files there are left alone."""
    with ExitStack() as undoing:
        with ExitStack() as pending:
            for name, data in files.items():
                _make_parents(folder / name, undoing)
                stream = pending.enter_context(atomic_write(folder / name))
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
                if name.endswith("-run"):
                    os.chmod(stream.name, 0o755)
        undoing.pop_all()
    return [folder / name for name in files]


def _make_parents(path: Path, undoing: ExitStack) -> None:
    for parent in reversed(path.parents):
        try:
            if not parent.is_dir():
                parent.mkdir(exist_ok=True)
                undoing.callback(_remove_if_empty, parent)
        except (OSError, ValueError) as error:
            raise FileError(f"Cannot make the folder {parent}: {error}. Choose another.") from error


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
