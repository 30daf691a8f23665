"""Runs the C compiler, and keeps what it builds in a cache."""

import inspect
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata, util
from pathlib import Path

from rushlight.errors import CompileError, MissingDependencyError
from rushlight.format.levels import WASM_SIMD, architecture_of
from rushlight.runtime import cpu
from rushlight.runtime.binding.pool import usable_cores
from rushlight.runtime.cache import DiskCache
from rushlight.sdk import wasm_assembly, windows

SEMANTIC_FLAGS = ("-std=gnu11", "-fwrapv", "-fno-strict-aliasing", "-fno-math-errno")
NARROW_LINUX = ("arm-linux", "x86-linux")
"""These do 64-bit arithmetic in the compiler's own library, and load kernels with dlopen."""
_FLAGS = (
    *SEMANTIC_FLAGS,
    *("-O2", "-g0", "-w", "-fPIC", "-fvisibility=hidden", "-fno-stack-protector"),
    *("-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
)
_LEAN = (
    *("-fomit-frame-pointer", "-fno-plt", "-falign-loops=1"),
    *("-Xclang=-fmerge-functions", "-mllvm=-unroll-runtime=false", "-mllvm=-align-all-functions=1"),
)
_LEANEST = (
    *("-mllvm=-disable-lsr", "-mllvm=-disable-machine-licm", "-mllvm=-enable-pre=false"),
    "-mllvm=-inline-threshold=0",
)
"""For what is not a kernel. These passes make code longer, to speed loops that it does not have."""
_TRIPLES = {"linux": "linux-gnu", "android": "linux-android", "windows": "windows-gnu"}
_WASM_STACK_BYTES = 4 << 20
_CACHE = DiskCache("native")


@dataclass(frozen=True)
class Source:
    text: str
    flags: tuple[str, ...] = ()

    def after(self, text: str) -> "Source":
        return Source(f"{text}\n{self.text}", self.flags)

    def prefixed(self, prefix: str, symbols: Iterable[str]) -> "Source":
        renaming = "".join(f"#define {symbol} {prefix}_{symbol}\n" for symbol in symbols)
        return Source(renaming + self.text, self.flags)

    def lean(self, platform: str) -> "Source":
        """For the core on x86-64, whose four levels leave little room. Only zig heeds it."""
        if platform != "x86_64-linux":
            return self
        return Source(self.text, (*self.flags, *_LEAN, *_LEANEST * ("-Oz" in self.flags)))


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    version: str
    platform: str
    jobs: int | None = None
    """By default, one for each core that the core library says is usable."""
    _begun: dict[Source, Future[bytes]] = field(default_factory=dict, compare=False, init=False)

    @staticmethod
    def find(platform: str) -> "Toolchain":
        """CC if it is set and the platform is this machine's, and otherwise ziglang."""
        if os.environ.get("CC", "").strip() and platform == cpu.host_platform():
            return Toolchain.system()
        architecture, _, system = platform.partition("-")
        return Toolchain.zig(platform, f"{architecture}-{_TRIPLES.get(system, system)}")

    @staticmethod
    def system() -> "Toolchain":
        """This machine's own compiler."""
        return Toolchain(*_identify(os.environ.get("CC", "").strip() or "cc"), cpu.host_platform())

    @staticmethod
    def zig(platform: str, triple: str) -> "Toolchain":
        package = util.find_spec("ziglang")
        if package is None or package.origin is None:
            raise MissingDependencyError(
                f"Native code for {platform} needs a C compiler. Install Rushlight's `compile` "
                "extra, which brings ziglang. For a model on this machine, CC can name another."
            )
        zig = shutil.which("zig", path=Path(package.origin).parent)
        program = (zig,) if zig else (sys.executable, "-m", "ziglang")
        command = (*program, "cc", "-target", triple, "-mcpu=baseline")
        if platform.endswith("-android"):
            # zig has no headers for Bionic. musl's agree with it on the little that is used.
            headers = Path(package.origin).parent / "lib" / "libc" / "include"
            own = f"{architecture_of(platform)}-linux-musl"
            command += f"-isystem{headers}/{own}", f"-isystem{headers}/generic-musl"
        if platform == "aarch64-android":
            # zig lacks the NDK's functions for atomics. It drops this flag if it stands alone.
            command += "-Xarch_host", "-mno-outline-atomics"
        if platform.endswith("-windows"):
            command += windows.COMPILE_OPTIONS
        return Toolchain(command, f"zig {metadata.version('ziglang')} clang", platform)

    @property
    def is_zig(self) -> bool:
        return self.version.startswith("zig")

    def for_programs(self) -> "Toolchain":
        """For Linux and Android it uses musl, which can be linked statically."""
        architecture, _, system = self.platform.partition("-")
        if not self.is_zig or system not in ("linux", "android"):
            return self
        convention = "eabihf" * (architecture == "arm")
        return Toolchain.zig(f"{architecture}-linux", f"{architecture}-linux-musl{convention}")

    def build_library(self, sources: Sequence[Source]) -> bytes:
        def link() -> bytes:
            objects = self.compile_all(sources)
            if not self.platform.endswith("-linux"):
                return self.link_shared(objects, "kernels")
            # Whatever loads the library supplies libc's symbols, so no sysroot is needed.
            return self._link(["-shared", "-nostdlib"], objects)

        return self._cached(list(sources), link)

    def build_shared(self, sources: Sequence[Source], name: str) -> bytes:
        return self._cached(
            (list(sources), name), lambda: self.link_shared(self.compile_all(sources), name)
        )

    def link_shared(self, objects: Sequence[bytes], name: str) -> bytes:
        """A library that names what it needs of the system."""
        match self.platform.partition("-")[2]:
            case "macos":
                return self._link(["-shared", f"-Wl,-install_name,@rpath/{name}"], objects)
            case "windows":
                return self._link_for_windows(["-shared"], objects, name, name)
            case "android":
                # Empty stand-ins make it ask the device's linker for the real ones.
                nothing = [self.compile(Source("int unused;"))]
                bare = ["-shared", "-nostdlib", "-Wl,-z,max-page-size=16384"]
                bare.append("-Wl,-z,common-page-size=16384")  # for the end of what is read-only
                files = {
                    f"needed_{x}.so": self._link([*bare, f"-Wl,-soname,lib{x}.so"], nothing)
                    for x in ("c", "m", "dl")
                }
                options = [*bare, f"-Wl,-soname,{name}", "-Wl,--no-as-needed", *files]
                return self._link(options, objects, inputs=files)
        options = ["-shared", f"-Wl,-soname,{name}", "-Wl,-z,defs,-Bsymbolic,--hash-style=gnu"]
        return self._link([*options, *self._linux_libraries()], objects)

    def import_library(self, objects: Sequence[bytes], name: str) -> bytes:
        """What a Windows program links, to use the shared library of these objects."""
        return self._link_for_windows(
            ["-shared", "-Wl,--out-implib,imports"], objects, name, "imports"
        )

    def _link_for_windows(
        self, options: Sequence[str], objects: Sequence[bytes], name: str, wanted: str
    ) -> bytes:
        inputs = {}
        if self.is_zig:
            sources = {x: Source(y, windows.SUPPORT_FLAGS) for x, y in windows.support().items()}
            inputs["support.a"] = self.archive({x: self.compile(y) for x, y in sources.items()})
            options = [*options, *inputs, *windows.LINK_OPTIONS]
        return self._link(options, objects, name, inputs, wanted)

    def link_dynamic_program(self, objects: Sequence[bytes]) -> bytes:
        """For Linux, where no other kind can open libraries."""
        return self._link(self._linux_libraries(), objects)

    def _linux_libraries(self) -> list[str]:
        options = ["-Wl,--as-needed", "-lm", "-lpthread", "-ldl"]
        if self.is_zig and self.platform not in NARROW_LINUX:
            options.append("-rtlib=none")  # zig's own, which would take ten seconds to build
        return options

    def link_program(self, objects: Sequence[bytes]) -> bytes:
        if self.platform.endswith("-windows"):
            return self._link_for_windows(
                windows.PROGRAM_OPTIONS, objects, "output.exe", "output.exe"
            )
        options = {
            "linux": ["-static", "-lm", "-lpthread"],
            "wasi": [f"-Wl,-z,stack-size={_WASM_STACK_BYTES}"],
        }
        return self._link(options.get(self.platform.partition("-")[2], []), objects)

    def link_module(self, objects: Sequence[bytes], options: Sequence[str]) -> bytes:
        """WebAssembly with no `main`."""
        return self._link(options, objects)

    def archive(self, objects: Mapping[str, bytes]) -> bytes:
        """Takes the objects by the names of their sources."""
        files = {f"{Path(name).stem}.o": data for name, data in objects.items()}
        style = "darwin" if self.platform.endswith("-macos") else "gnu"
        archiver = ["ar"]
        if self.is_zig:
            archiver = [*self.command[: self.command.index("cc")], "ar", f"--format={style}"]
        return self._execute([*archiver, "rcs", "output", *files], files, "output")

    def _link(
        self,
        options: Sequence[str],
        objects: Sequence[bytes],
        output: str = "output",
        inputs: Mapping[str, bytes] | None = None,
        wanted: str = "",
    ) -> bytes:
        files = {f"{position}.o": data for position, data in enumerate(objects)}
        command = [*self.command, "-s", "-fno-sanitize=undefined", *files, *options, "-o", output]
        return self._execute(command, {**files, **(inputs or {})}, wanted or output)

    def compile_all(self, sources: Sequence[Source]) -> list[bytes]:
        with ThreadPoolExecutor(self.jobs or usable_cores()) as workers:
            return list(workers.map(self.compile, sources))

    def begin(self, sources: Sequence[Source]) -> None:
        """Compiles them in the background, until `compile` asks for them."""
        workers = ThreadPoolExecutor(self.jobs or usable_cores())
        self._begun.update({source: workers.submit(self._compile, source) for source in sources})
        workers.shutdown(wait=False)

    def compile(self, source: Source) -> bytes:
        begun = self._begun.pop(source, None)
        return begun.result() if begun else self._compile(source)

    def assembly(self, source: Source) -> str:
        """What `compile` would assemble."""
        flags, files = [*self._flags_for(source), "-S"], {"kernels.c": source.text.encode()}
        return self._cached((source, "-S"), lambda: self.run([*flags, *files], files)).decode()

    def _compile(self, source: Source) -> bytes:
        arguments = self._flags_for(source), source.text
        if WASM_SIMD not in source.flags:
            return self._cached(source, lambda: self._build(*arguments))
        inputs = source, inspect.getsource(wasm_assembly)
        return self._cached(inputs, lambda: self._build_mended(*arguments))

    def _flags_for(self, source: Source) -> list[str]:
        # Only what one expression multiplies and adds is fused, so operators round as in eager.
        # GCC takes that setting to mean never.
        fusing = "-ffp-contract=on" if "clang" in self.version else "-ffp-contract=fast"
        flags = source.flags if self.is_zig else spelled_for_others(source.flags)
        if self.platform == "x86_64-windows" and "clang" not in self.version:
            flags = *flags, windows.FOR_GCC
        return [*_FLAGS, fusing, *flags]

    def _build(self, flags: Sequence[str], text: str) -> bytes:
        return self.run([*flags, "-c", "kernels.c"], {"kernels.c": text.encode()})

    def _build_mended(self, flags: Sequence[str], text: str) -> bytes:
        assembly = self.run([*flags, "-S", "kernels.c"], {"kernels.c": text.encode()})
        mended = wasm_assembly.mend(assembly.decode())
        return self.run([*flags, "-c", "kernels.s"], {"kernels.s": mended.encode()})

    def run(self, arguments: Sequence[str], files: Mapping[str, bytes]) -> bytes:
        """Runs the compiler in a folder that holds these files, and returns what it writes."""
        return self._execute([*self.command, *arguments, "-o", "output"], files, "output")

    def _execute(self, command: Sequence[str], files: Mapping[str, bytes], output: str) -> bytes:
        try:
            with tempfile.TemporaryDirectory(prefix="rushlight-") as folder:
                for name, data in files.items():
                    Path(folder, name).write_bytes(data)
                caches = {
                    "ZIG_GLOBAL_CACHE_DIR": str(_CACHE.workspace("zig") or Path(folder, "zig")),
                    "ZIG_LOCAL_CACHE_DIR": folder,
                }
                outcome = subprocess.run(
                    command,
                    cwd=folder,
                    env={**caches, **os.environ},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    check=False,
                )
                if outcome.returncode == 0:
                    return Path(folder, output).read_bytes()
                complaint = outcome.stderr.decode(errors="replace")[:2000].strip()
        except OSError as error:
            complaint = str(error)
        name = Path(self.command[0]).name
        remedy = (
            "" if self.is_zig else " CC must be a recent clang or GCC; unset it to use ziglang."
        )
        raise CompileError(f"The C compiler ({name}) failed.{remedy}\n{complaint}")

    def _cached(self, inputs: object, build: Callable[[], bytes]) -> bytes:
        # Its version says all about zig, which pip puts in a new folder for each build.
        command = self.command[1:] if self.is_zig else self.command
        return _CACHE.get(repr((command, self.version, _FLAGS, inputs)).encode(), build)


def spelled_for_others(flags: Sequence[str]) -> list[str]:
    """The table of levels names Arm's features as zig does, and has hints that only zig takes."""
    spelled = (flag.replace("-mcpu=generic+v8_2a", "-march=armv8.2-a") for flag in flags)
    spelled = (flag.replace("+fullfp16", "+fp16") for flag in spelled)
    spelled = (flag.replace("-Oz", "-Os") for flag in spelled if flag not in _LEAN + _LEANEST)
    return [flag for flag in spelled if not flag.startswith("-mcpu=baseline")]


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
