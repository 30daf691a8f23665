"""Compiles the core library: this checkout's own if it is stale, or one for a wheel.

It notes each of the package's files that it reads, so that only a change to those starts it again.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util
from importlib.machinery import PathFinder
from pathlib import Path

PACKAGE = Path(__file__).absolute().parents[1] / "src" / "rushlight"

# Left unexecuted, since its __init__ imports the whole runtime, which does not feed the core.
sys.modules["rushlight"] = util.module_from_spec(
    PathFinder.find_spec("rushlight", [str(PACKAGE.parent)])
)

from rushlight.core import built  # noqa: E402
from rushlight.errors import RushlightError  # noqa: E402
from rushlight.format.atomic import atomic_write  # noqa: E402
from rushlight.runtime import cpu  # noqa: E402


def compile_core(platform: str, libc: str | None = None) -> bytes:
    from rushlight.compiler.backends.native.built_in import core_sources
    from rushlight.sdk.toolchain import Toolchain

    toolchain = Toolchain.for_core(platform, libc)
    return toolchain.build_shared(core_sources(platform), built.library_path(platform).name)


def watch_reads() -> dict[Path, built.Stamp]:
    """Each is stamped before it is read, so an edit made during the build counts as a change."""
    loaded = [module for name, module in sys.modules.items() if name.startswith("rushlight.")]
    paths = [Path(__file__).absolute(), *(Path(module.__file__) for module in loaded)]
    stamps = {path: built.stamp(path) for path in paths}

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event in ("open", "os.scandir") and isinstance(name := arguments[0], str | Path):
            path = Path(util.source_from_cache(name) if str(name).endswith(".pyc") else name)
            if path.is_relative_to(PACKAGE) and "__pycache__" not in path.parts:
                stamps.setdefault(path, built.stamp(path))

    sys.addaudithook(note)
    return stamps


@contextmanager
def one_at_a_time(folder: Path) -> Iterator[None]:
    """It only saves work: files are replaced whole, so Windows can do without."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    yield


def refresh_checkout() -> None:
    library = built.library_path(cpu.host_platform())
    library.parent.mkdir(exist_ok=True)
    with one_at_a_time(library.parent):
        if built.is_current(library):
            return
        reads = watch_reads()
        code = compile_core(cpu.host_platform())
        sources = dict(reads)
        if not library.exists() or library.read_bytes() != code:
            with atomic_write(library) as file:
                file.write(code)
        built.record_sources(library, sources)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    try:
        refresh_checkout()
    except (RushlightError, OSError) as error:
        sys.exit(str(error))


main()
