"""Runs another platform's kernels under an emulator, linked into a bundle's runner."""

import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rushlight.compiler.capture import Example, Outcome, outcome_of
from rushlight.errors import CompileError, ExecutionError, RushlightError
from rushlight.format.levels import Level
from rushlight.format.program import ProgramFile, Tree, TreeKind
from rushlight.runtime.results import arrange_ports, is_port
from rushlight.sdk.binaries import build_runner
from rushlight.sdk.bundle.sources import Sources
from rushlight.sdk.bundle.writer import Ingredients
from rushlight.sdk.toolchain import Toolchain

_NAME = "model"
"""A bundle's default, so that the two share a compiled runtime."""
_WASI_HOST = """
const wasi = new (require("node:wasi").WASI)({
  version: "preview1", args: process.argv.slice(1), preopens: {".": "."}, returnOnExit: true,
});
WebAssembly.instantiate(require("node:fs").readFileSync(process.argv[1]), wasi.getImportObject())
  .then(({instance}) => { process.exitCode = wasi.start(instance); });
"""
# Each with the arithmetic that it does in a few seconds.
_EMULATORS = {
    "aarch64-linux": (("qemu-aarch64", "-cpu", "max"), 4 * 10**8),
    "riscv64-linux": (("qemu-riscv64",), 4 * 10**8),
    "x86_64-linux": (("qemu-x86_64", "-cpu", "max"), 4 * 10**8),
    "wasm32-wasi": (("node", "--no-warnings", "-e", _WASI_HOST), 4 * 10**10),
}
_MOST_SECONDS = 120


class CannotRunError(Exception):
    """It says why."""


class Emulated:
    is_emulated = True

    def __init__(
        self, file: ProgramFile, ingredients: Ingredients, platform: str, level: Level
    ) -> None:
        if platform not in _EMULATORS or level.name.startswith(("avx512", "avxvnni")):
            raise CannotRunError("this machine cannot run it")
        self._command, self.most_flops = _EMULATORS[platform]
        if not shutil.which(self._command[0]):
            raise CannotRunError(f"{self._command[0]} is not installed")
        if ingredients.leftovers:
            raise CannotRunError("only a model that is wholly native can be emulated")
        assert ingredients.code is not None
        code = replace(ingredients.code, platforms={platform: [level]})
        self.name, self._platform = f"{platform}:{level.name}", platform
        self._methods = {method.name: method for method in file.methods}
        self._file, self._code = file, code

    def run(self, calls: Sequence[Example]) -> Iterator[Outcome | RushlightError]:
        with tempfile.TemporaryDirectory(prefix="rushlight-") as name:
            folder = Path(name)
            try:
                self._install(folder)
                words = [w for n, call in enumerate(calls) for w in self._words(call, folder, n)]
                ended = subprocess.run(
                    [*self._command, _NAME, "--weights", "weights", "--threads", "1", *words[:-1]],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_MOST_SECONDS,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise CannotRunError("emulating it takes too long") from None
            except (CompileError, OSError) as error:
                raise CannotRunError(f"its runner cannot be started: {error}") from error
            complaint = " ".join(ended.stderr.decode(errors="replace").split())[:300]
            for number, call in enumerate(calls):
                if (outcome := self._read(call, folder / str(number))) is not None:
                    yield outcome
                elif ended.returncode == -signal.SIGSEGV:
                    yield ExecutionError("it touched memory that is not its own")
                    return
                else:
                    why = complaint or ended.returncode
                    raise CannotRunError(f"{self._command[0]} failed: {why}")

    def _install(self, folder: Path) -> None:
        sources = Sources(_NAME, self._file, self._code)
        toolchain, library = (
            Toolchain.find(self._platform),
            sources.library_to_check(self._platform),
        )
        (folder / _NAME).write_bytes(build_runner(toolchain, sources.runner(), library))
        (folder / _NAME).chmod(0o700)
        (folder / "weights").write_bytes(sources.weights)

    def _words(self, call: Example, folder: Path, number: int) -> Iterator[str]:
        method = self._methods[call.method]
        for position, value in enumerate(_inputs(method.arguments, call.arguments)):
            np.save(folder / f"{number}_{position}.npy", value)
            yield f"{number}_{position}.npy"
        yield from ("--method", call.method, "-o", str(number), "--then")

    def _read(self, call: Example, folder: Path) -> Outcome | None:
        method = self._methods[call.method]
        ports = [*filter(is_port, method.result.leaves())]
        paths = [folder / f"{position}.npy" for position in range(len(ports))]
        if not all(path.exists() for path in (folder, *paths)):
            return None
        specs = method.signature.outputs
        are_arrays = (x.kind is TreeKind.TENSOR and not specs[x.index].is_scalar for x in ports)
        pairs = zip(map(np.load, paths), are_arrays, strict=True)
        values = (array if is_array else array.item() for array, is_array in pairs)
        return outcome_of(arrange_ports(method.result, values), {}, {})


def _inputs(tree: Tree, value: Any) -> Iterator[Any]:
    if tree.kind in (TreeKind.TENSOR, TreeKind.SIZE):
        yield value
    for position, child in enumerate(tree.children):
        key = tree.keys[position] if tree.kind is TreeKind.DICT else position
        yield from _inputs(child, value[key])
