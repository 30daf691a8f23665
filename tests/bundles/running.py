"""Bundles a program, and calls it through its runner, under an emulator where that is needed."""

import subprocess
from functools import cache
from unittest.mock import patch

from rushlight.compiler.backends.native import backend
from rushlight.sdk.binaries import runner_name
from rushlight.sdk.targets import OLDEST_SYSTEMS
from rushlight.sdk.toolchain import Source, Toolchain
from tests.harness import compile_program
from tests.needs import need_program
from tests.sdk.running import EMULATORS, HOST, Calls


def compile_for_bundle(*arguments, **options):
    """Leaves out the library of a .rush file, since a bundle compiles those kernels again."""
    with patch.object(backend, "BUNDLE_ONLY", tuple(OLDEST_SYSTEMS)):
        return compile_program(*arguments, **options)


@cache
def _gcc():
    """As a toolchain, its objects are cached under its version and what "native" means here."""
    need_program("gcc")
    identity = subprocess.check_output(["gcc", "--version"], text=True)
    identity += subprocess.check_output(["gcc", "-march=native", "-Q", "--help=target"], text=True)
    return Toolchain(("gcc",), identity, HOST)


class Runner(Calls):
    def __init__(self, program, folder, platform=HOST, name="model"):
        need_program(*EMULATORS[platform][:1])
        program.bundle(folder, name)
        super().__init__(folder, [*EMULATORS[platform], folder / runner_name(name, platform)])

    def sanitize(self, sanitizers):
        """Builds the runner again from the bundle's sources, with GCC's checks."""
        # Unoptimised, it builds in half the time, and every access is left to be checked.
        flags = ("-O0", "-march=native", "-pthread", "-fno-sanitize-recover=all")
        flags += ("-fasynchronous-unwind-tables", f"-fsanitize={sanitizers}")
        sources = [Source(path.read_text(), flags) for path in self.folder.glob("src/*.c")]
        objects = {f"{n}.o": code for n, code in enumerate(_gcc().compile_all(sources))}
        program = self.folder / "checked"
        program.write_bytes(_gcc().run([*flags, *objects, "-lm"], objects))
        program.chmod(0o755)
        # The thread sanitizer cannot lay out its shadow under the widest address randomisation.
        self.command = [*["setarch", "-R"] * (sanitizers == "thread"), str(program)]
