"""The contents of a bundle: its weights, and C whose every external name begins with its own."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rushlight import core
from rushlight.format.container import HEADER_SIZE
from rushlight.format.program import ProgramFile
from rushlight.format.writer import to_bytes
from rushlight.sdk.bundle.ports import describe_methods
from rushlight.sdk.code import Code, braced, c_text
from rushlight.sdk.library import EXPORT, MachineCode
from rushlight.sdk.runner import runner_source
from rushlight.sdk.runtime import no_steps_source, runtime_sources, with_headers
from rushlight.sdk.targets import BUNDLE_ONLY
from rushlight.sdk.toolchain import Source

_SHARED_TYPES = re.compile(r"(?s)/\* A bundle's header .*?rushlight_registry;\n#endif")


class Sources:
    def __init__(self, name: str, program: ProgramFile, code: MachineCode) -> None:
        self._name, self._code = name, code
        program = replace(program, libraries=(), assets={})
        self.weights = to_bytes(program)
        """A .rush file, which the library knows by its header."""
        self._methods = describe_methods(program, self.weights)
        (types,) = _SHARED_TYPES.findall(core.header("rushlight.h"))
        self.header = self._template("api.h").replace("\nSHARED_TYPES\n", f"\n{types}\n")

    def library(self, platform: str) -> dict[str, Source]:
        """Each file stands alone, and includes only the system's headers."""
        name, code = self._name, self._code
        files = self._all_but_kernels(platform, code.entries(code.platforms[platform]))
        for level, source in code.kernels(platform).items():
            files[f"{name}_{level.name}.c"] = source.prefixed(name, code.entries([level]))
        return files

    def library_to_check(self, platform: str) -> dict[str, Source]:
        """With the very objects that a .rush file holds, where it holds any."""
        if platform in BUNDLE_ONLY:
            return self.library(platform)
        parts = {f"part_{n}.c": part for n, part in enumerate(self._code.parts_for(platform))}
        return self._all_but_kernels(platform, prefixed_entries=()) | parts

    def runner(self) -> Source:
        source = runner_source(self._name, f"{self._name}_rl_create", f"{self._name}.weights")
        return source.prefixed(self._name, _externals(core.header("rushlight.h")))

    def _all_but_kernels(self, platform: str, prefixed_entries: Sequence[str]) -> dict[str, Source]:
        name = self._name
        runtime = runtime_sources(platform, has_delegates=False) | {"no_steps.c": no_steps_source()}
        files = {f"{name}.c": self._interface(platform, prefixed_entries)}
        for file, source in runtime.items():
            files[f"{name}_{file}"] = source.prefixed(name, _externals(source.text))
        return files

    def _interface(self, platform: str, prefixed_entries: Sequence[str]) -> Source:
        name, code = self._name, Code()
        code.lines([EXPORT, f"#define {name}_API RL_EXPORT", self.header])
        self._code.define_registry(code, platform, name)
        code.array("static const rushlight_method METHODS", self._methods)
        code.line(f"static const uint8_t WEIGHTS_HEADER[] = {braced(self.weights[:HEADER_SIZE])};")
        symbols = *_externals(with_headers()), *prefixed_entries
        return Source(with_headers(str(code), self._template("api.c"))).prefixed(name, symbols)

    def _template(self, file: str) -> str:
        return re.sub(r"\bMODEL", self._name, c_text(__package__, file))


def _externals(text: str) -> list[str]:
    """The names that a file of the core declares or defines for its other files."""
    line = r"^(?!static|typedef|RL_INLINE)\w[\w *]*\b((?:rl|RL|rushlight)_\w+)[(\[]"
    return [*dict.fromkeys(re.findall(line, text, re.MULTILINE))]
