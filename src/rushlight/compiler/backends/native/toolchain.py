"""Runs the C compiler, and keeps what it builds in a cache."""

import contextlib
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path

from rushlight.errors import CompileError, FileError, MissingDependencyError
from rushlight.format.atomic import atomic_write
from rushlight.runtime import cpu

_FLAGS = (
    *("-std=gnu11", "-O2", "-g0", "-w", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector"),
    *("-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-fno-asynchronous-unwind-tables"),
)
_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Source:
    text: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    version: str
    platform: str

    @staticmethod
    def find(platform: str) -> "Toolchain":
        """CC if it is set and the platform is this machine's, and otherwise ziglang."""
        if (chosen := os.environ.get("CC", "").strip()) and platform == cpu.host_platform():
            return Toolchain(*_identify(chosen), platform)
        package = util.find_spec("ziglang")
        if package is None or package.origin is None:
            raise MissingDependencyError(
                f"Native code for {platform} needs a C compiler. Install Rushlight's `compile` "
                "extra, or set CC to build for this machine."
            )
        zig = shutil.which("zig", path=Path(package.origin).parent)
        program = (zig,) if zig else (sys.executable, "-m", "ziglang")
        triple = f"{platform}-gnu" if platform.endswith("-linux") else platform
        command = (*program, "cc", "-target", triple, "-mcpu=baseline")
        return Toolchain(command, f"zig {metadata.version('ziglang')} clang", platform)

    def build_library(self, sources: Sequence[Source]) -> bytes:
        def link() -> bytes:
            with ThreadPoolExecutor(cpu.usable_cores()) as workers:
                objects = list(workers.map(self.compile, sources))
            files = {f"{position}.o": data for position, data in enumerate(objects)}
            # Whatever loads the library supplies libc's symbols, so no sysroot is needed.
            bare = ("-nostdlib",) if self.platform.endswith("-linux") else ()
            return self.run(["-shared", "-s", *bare, *files], files)

        return self._cached(list(sources), link)

    def compile(self, source: Source) -> bytes:
        # Only what one expression multiplies and adds is fused, so operators round as in eager.
        # GCC takes that setting to mean never.
        fusing = "-ffp-contract=on" if "clang" in self.version else "-ffp-contract=fast"
        arguments = [*_FLAGS, fusing, *source.flags, "-c", "kernels.c"]
        return self._cached(
            source, lambda: self.run(arguments, {"kernels.c": source.text.encode()})
        )

    def run(self, arguments: Sequence[str], files: Mapping[str, bytes]) -> bytes:
        """Runs the compiler in a folder that holds these files, and returns what it writes."""
        try:
            with tempfile.TemporaryDirectory(prefix="rushlight-") as folder:
                for name, data in files.items():
                    Path(folder, name).write_bytes(data)
                shared = _cache_folder() or Path(folder)
                caches = {
                    "ZIG_GLOBAL_CACHE_DIR": str(shared / "zig"),
                    "ZIG_LOCAL_CACHE_DIR": folder,
                }
                outcome = subprocess.run(
                    [*self.command, *arguments, "-o", "output"],
                    cwd=folder,
                    env={**caches, **os.environ},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    check=False,
                )
                if outcome.returncode == 0:
                    return Path(folder, "output").read_bytes()
                complaint = outcome.stderr.decode(errors="replace")[:2000].strip()
        except OSError as error:
            complaint = str(error)
        raise CompileError(
            f"The C compiler ({Path(self.command[0]).name}) failed. If CC is set, it must be a "
            f"recent clang or GCC; unset it to use ziglang.\n{complaint}"
        )

    def _cached(self, inputs: object, build: Callable[[], bytes]) -> bytes:
        folder = _cache_folder()
        if folder is None:
            return build()
        entry = folder / hashlib.sha256(repr((self, _FLAGS, inputs)).encode()).hexdigest()
        with contextlib.suppress(OSError):
            saved = entry.read_bytes()
            if hashlib.sha256(saved[_DIGEST_BYTES:]).digest() == saved[:_DIGEST_BYTES]:
                return saved[_DIGEST_BYTES:]
        built = build()
        with contextlib.suppress(FileError), atomic_write(entry) as file:
            file.write(hashlib.sha256(built).digest() + built)
        return built


@cache
def _identify(setting: str) -> tuple[tuple[str, ...], str]:
    """The command that CC names, and what it says its version is."""
    try:
        program, *options = shlex.split(setting)
        command = (os.path.abspath(shutil.which(program) or program), *options)
        outcome = subprocess.run([*command, "--version"], capture_output=True, check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise CompileError(
            f"CC is {setting!r}, which does not run as a C compiler. Correct it, or unset it to "
            "use ziglang."
        ) from error
    return command, outcome.stdout.decode(errors="replace")


def _cache_folder() -> Path | None:
    """None where nothing can be written, as without a home directory."""
    try:
        chosen = os.environ.get("RUSHLIGHT_CACHE_DIR")
        if not chosen:
            chosen = str(
                Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rushlight")
            )
        folder = Path(chosen, "native").absolute()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
