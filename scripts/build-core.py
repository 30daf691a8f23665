"""Compiles this checkout's core library, unless it is current.

It notes each of the package's files that it reads, so that only a change to those starts it again.
"""

import os
import sys
from contextlib import suppress
from importlib import import_module, util
from importlib.machinery import PathFinder
from pathlib import Path

PACKAGE = Path(__file__).absolute().parents[1] / "src" / "rushlight"


def import_package_bare() -> None:
    """Its __init__ is not run, since that imports the whole runtime, which feeds no C."""
    spec = PathFinder.find_spec("rushlight", [str(PACKAGE.parent)])
    assert spec is not None
    sys.modules["rushlight"] = util.module_from_spec(spec)


def watch_reads() -> dict[Path, int | None]:
    """A checksum is taken before each read, so an edit during the build counts as a change."""
    from rushlight.core.built import checksum

    modules = (module for name, module in sys.modules.items() if name.startswith("rushlight."))
    loaded = __file__, *(str(module.__file__) for module in modules)
    checksums = {Path(name): checksum(name) for name in loaded}

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(name := arguments[0], str | Path):
            path = Path(name)
            if path.is_relative_to(PACKAGE) and path not in checksums:
                checksums[path] = None  # because taking its checksum opens it too
                checksums[path] = checksum(path)

    # Cached bytecode would hide the reading of a module, and can miss an edit within one second.
    import_module("numpy")
    sys.pycache_prefix, sys.dont_write_bytecode = os.devnull, True
    sys.addaudithook(note)
    return checksums


def wait_for_other_builds(folder: Path) -> None:
    """Locks it until this process ends. That only saves work, so Windows does without."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # as does a file system that has no locks
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)


def refresh() -> None:
    from rushlight.core import built
    from rushlight.runtime import cpu

    library = built.library_path(cpu.host_platform())
    library.parent.mkdir(exist_ok=True)
    wait_for_other_builds(library.parent)
    if built.is_current(library):
        return
    reads = watch_reads()
    from rushlight.compiler.wheels import compile_core, host_tag

    built.replace(library, compile_core(host_tag()), dict(reads))


def main() -> None:
    import_package_bare()
    from rushlight.errors import RushlightError

    try:
        refresh()
    except (RushlightError, OSError) as error:
        sys.exit(str(error))


main()
