"""The record of the files that this account has compiled: an empty file named after each.

An entry is there whole or not at all, so saves need no lock, and a look-up costs the same however
many there are. It is no cache: nothing evicts an entry, and no other account may share the folder.
"""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

_unwritten: set[str] = set()
"""The entries that the folder could not take, which hold for as long as this process lives."""


def add(digest: bytes) -> None:
    name = _entry_name(digest)
    with suppress(OSError):
        if place := folder():
            place.mkdir(0o700, parents=True, exist_ok=True)
            if _is_own(place.stat()):
                _create(place / name)
    if not holds(digest):
        _unwritten.add(name)


def holds(digest: bytes) -> bool:
    name, place = _entry_name(digest), folder()
    if name in _unwritten:
        return True
    try:
        # The entry too, which may date from a time when the folder was open to others.
        return place is not None and _is_own(place.stat()) and _is_own((place / name).lstat())
    except OSError:
        return False


def problem() -> str | None:
    """Why no record can be kept, as a clause."""
    if (place := folder()) is None:
        return "it has no home folder; set HOME or XDG_STATE_HOME"
    nearest = next(filter(os.path.exists, (place, *place.parents)), place)
    with suppress(OSError):
        if not _is_own(place.stat()):
            return f"others can write to {place}; delete it, or set XDG_STATE_HOME"
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
        return f"{place} cannot be written; set XDG_STATE_HOME to a folder that can"
    return None


def folder() -> Path | None:
    """A relative path is passed over, since the working directory may be anyone's."""
    roots = os.environ.get("XDG_STATE_HOME", ""), os.path.join(_home(), ".local", "state")
    root = next(filter(os.path.isabs, roots), None)
    return None if root is None else Path(root, "rushlight", "compiled")


def _create(entry: Path) -> None:
    with suppress(FileNotFoundError):
        if not _is_own(entry.lstat()):
            entry.unlink()
    entry.touch(0o600)


def _entry_name(digest: bytes) -> str:
    """Another home is another account, even if it inherits XDG_STATE_HOME."""
    return hashlib.sha256(digest + os.fsencode(_home())).hexdigest()


def _home() -> str:
    return os.path.expanduser("~")


def _is_own(status: os.stat_result) -> bool:
    if os.name != "posix":  # where modes say nothing, and a profile is private
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
