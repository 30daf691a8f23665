"""Bundles a program, and calls it through its runner, under an emulator where that is needed."""

import re
import subprocess
from functools import cache

import numpy as np

from rushlight.runtime.cpu import host_platform
from rushlight.sdk.toolchain import Source, Toolchain
from tests.needs import ROOT, need_program

HOST = host_platform()
EMULATORS = {
    "aarch64-linux": ["qemu-aarch64"],
    "riscv64-linux": ["qemu-riscv64"],
    "x86_64-linux": ["qemu-x86_64"],
    "wasm32-wasi": ["node", "--no-warnings", str(ROOT / "examples/wasm/run.mjs")],
    HOST: [],
}


@cache
def _gcc():
    """As a toolchain, its objects are cached under its version and what "native" means here."""
    need_program("gcc")
    identity = subprocess.check_output(["gcc", "--version"], text=True)
    identity += subprocess.check_output(["gcc", "-march=native", "-Q", "--help=target"], text=True)
    return Toolchain(("gcc",), identity, HOST)


class Runner:
    def __init__(self, program, folder, platform=HOST, name="model"):
        need_program(*EMULATORS[platform][:1])
        program.bundle(folder, name)
        self.folder, self.name = folder, name
        suffix = ".wasm" * platform.startswith("wasm")
        self.command = [*EMULATORS[platform], str(folder / f"{name}-run{suffix}")]

    def sanitize(self, sanitizers):
        """Builds the runner again from the bundle's sources, with GCC's checks."""
        flags = ("-O1", "-march=native", "-pthread", "-fno-sanitize-recover=all")
        flags += ("-fasynchronous-unwind-tables", f"-fsanitize={sanitizers}")
        sources = [Source(path.read_text(), flags) for path in self.folder.glob("src/*.c")]
        objects = {f"{n}.o": code for n, code in enumerate(_gcc().compile_all(sources))}
        program = self.folder / "checked"
        program.write_bytes(_gcc().run([*flags, *objects, "-lm"], objects))
        program.chmod(0o755)
        # The thread sanitizer cannot lay out its shadow under the widest address randomisation.
        self.command = [*["setarch", "-R"] * (sanitizers == "thread"), str(program)]

    def start(self, *words):
        command = [*self.command, *map(str, words)]
        outcome = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        # A sanitizer exits as a refusal does.
        assert not re.search("Sanitizer|runtime error", outcome.stderr), outcome.stderr
        return outcome

    def words(self, inputs, prefix="in"):
        for n, value in enumerate(inputs):
            np.save(self.folder / f"{prefix}{n}.npy", value)
        return [f"{prefix}{n}.npy" for n in range(len(inputs))]

    def call_in_turn(self, calls, *options):
        """Each call is a method's name and its inputs. All share one state."""
        words = list(options)
        for n, (method, inputs) in enumerate(calls):
            words += [*self.words(inputs, f"in{n}_"), "--method", method, "-o", f"out{n}", "--then"]
        outcome = self.start(*words[:-1])
        assert (outcome.returncode, outcome.stderr) == (0, ""), outcome
        folders = [self.folder / f"out{n}" for n in range(len(calls))]
        files = [sorted(folder.iterdir(), key=lambda p: int(p.stem)) for folder in folders]
        return [list(map(np.load, paths)) for paths in files]

    def __call__(self, *inputs):
        return self.call_in_turn([("forward", inputs)])[0]
