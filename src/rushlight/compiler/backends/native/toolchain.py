"""Runs the C compiler, and keeps what it builds in a cache."""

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

from rushlight.errors import CompileError, MissingDependencyError
from rushlight.runtime import cpu
from rushlight.runtime.cache import DiskCache

_FLAGS = (
    *("-std=gnu11", "-O2", "-g0", "-w", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector"),
    *("-fwrapv", "-fno-strict-aliasing", "-fno-math-errno", "-fno-asynchronous-unwind-tables"),
)
_CACHE = DiskCache("native")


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
        arguments = [*_FLAGS, fusing, *map(self._spelled, source.flags), "-c", "kernels.c"]
        return self._cached(
            source, lambda: self.run(arguments, {"kernels.c": source.text.encode()})
        )

    def _spelled(self, flag: str) -> str:
        """The table of targets names Arm's features as zig does."""
        return (
            flag
            if self.version.startswith("zig")
            else flag.replace("-mcpu=generic+v8_2a", "-march=armv8.2-a")
        )

    def run(self, arguments: Sequence[str], files: Mapping[str, bytes]) -> bytes:
        """Runs the compiler in a folder that holds these files, and returns what it writes."""
        try:
            with tempfile.TemporaryDirectory(prefix="rushlight-") as folder:
                for name, data in files.items():
                    Path(folder, name).write_bytes(data)
                shared = _CACHE.folder() or Path(folder)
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
        key = repr((self, _FLAGS, inputs)).encode()
        if (built := _CACHE.read(key)) is None:
            _CACHE.write(key, built := build())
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
