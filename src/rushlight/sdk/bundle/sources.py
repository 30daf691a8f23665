"""The C files of a bundle. Every name that they export begins with the model's."""

import math
import re
from collections.abc import Sequence
from itertools import chain

from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.format.dtypes import DTYPE_OF_CODE
from rushlight.format.program import ProgramFile, StateSpec
from rushlight.runtime.limits import MAX_THREADS
from rushlight.sdk.bundle.methods import MethodWriter, Wiring
from rushlight.sdk.bundle.weights import WeightsFile
from rushlight.sdk.code import Code, braced, c_text
from rushlight.sdk.library import LINKAGE, MOST_BYTES, SIZES, MachineCode, entry_name
from rushlight.sdk.targets import detection
from rushlight.sdk.toolchain import Source

_POOL_FUNCTIONS = """rl_pool_create rl_pool_destroy rl_pool_parallel_for rl_pool_share
    rl_pool_threads rl_nanoseconds""".split()
_DTYPES = [f"RUSHLIGHT_{x.name.upper()} = {n}" for n, x in DTYPE_OF_CODE.items() if x.kind != "c"]


class Sources:
    def __init__(
        self, name: str, program: ProgramFile, wirings: Sequence[Wiring], code: MachineCode
    ) -> None:
        self._name, self._program, self._code = name, program, code
        handles = {f.handle.kernel.method: f.handle for f in program.functions if f.handle}
        self._methods = [
            MethodWriter(number, method, wiring, handles[wiring.region] if wiring.region else None)
            for number, (method, wiring) in enumerate(zip(program.methods, wirings, strict=True))
        ]
        parameters = [index for handle in handles.values() for index in handle.parameters]
        initial = [state.initial for state in program.states if state.initial is not None]
        self.weights = WeightsFile(program, [*parameters, *initial])
        self.header = self._template("api.h")

    def library(self, platform: str) -> dict[str, Source]:
        """Each file stands alone, and includes only the system's headers."""
        name, kernels = self._name, self._code.kernels(platform)
        numbers = range(len(self._code.ids))
        entries = {level: [entry_name(n, level) for n in numbers] for level in kernels}
        parts = [
            self._renaming([*chain(_POOL_FUNCTIONS, *entries.values())]),
            f"#define _GNU_SOURCE\n#define {name}_API RL_EXPORT",
            LINKAGE,
            SIZES,
            self.header,
            f"enum {{ ALIGNMENT = {TENSOR_ALIGNMENT}, MOST_THREADS = {MAX_THREADS} }};",
            f"static const double MOST_BYTES = {MOST_BYTES};",
            *map(self._template, ("system.h", "weights_file.h", "tables.h")),
            self._tables(platform),
            self._template("model.c"),
        ]
        pool = self._renaming(_POOL_FUNCTIONS)
        files = {f"{name}.c": Source("\n".join(parts)), f"{name}_pool.c": Source(pool)}
        for level, source in kernels.items():
            text = self._renaming([*_POOL_FUNCTIONS, *entries[level]]) + source.text
            files[f"{name}_{level.name}.c"] = Source(text, source.flags)
        return files

    def runner(self) -> Source:
        return Source("\n".join(map(self._template, ("runner.h", "api.h", "npy.h", "runner.c"))))

    def _tables(self, platform: str) -> str:
        code, levels = Code(), self._code.platforms[platform]
        code.lines(f"enum {{ {name} = {n} }};" for name, n in self._counts(len(levels)).items())
        self.weights.declare(code)
        code.line(detection(levels))
        kernels = self._code.declare_entries(code, platform)
        code.array(f"const rushlight_kernel {self._name}_kernels", [*kernels, "{0}"])
        states = map(self._state_plan, self._program.states)
        code.array("static const state_plan STATES", [*states, "{0}"])
        for method in self._methods:
            method.write_functions(code)
        descriptions = map(MethodWriter.description, self._methods)
        code.array("static const rushlight_method METHODS", descriptions)
        firsts = {kernel: number * len(levels) for number, kernel in enumerate(self._code.ids)}
        plans = (method.plan(firsts, self.weights.offsets) for method in self._methods)
        code.array("static const method_plan PLANS", plans)
        return str(code)

    def _state_plan(self, state: StateSpec) -> str:
        offset = 0 if state.initial is None else self.weights.offsets[state.initial]
        return braced([math.prod(state.shape) * state.dtype.itemsize, offset])

    def _counts(self, level_count: int) -> dict[str, int]:
        methods, flag = self._methods, self._program.write_flag
        handles = [method.handle for method in methods if method.handle]
        needs = {
            "BLOCKS": [handle.memory.block_count for handle in handles],
            "PARAMETERS": [len(handle.parameters) for handle in handles],
            "INPUTS": [len(m.kernel.inputs) for m in methods],
            "OUTPUTS": [max(len(m.kernel.outputs), len(m.outputs)) for m in methods],
            "SYMBOLS": [len(m.symbols) for m in methods],
            "RESULT_SIZES": [sum(len(spec.shape) for spec in m.outputs) for m in methods],
        }
        return {
            "METHOD_COUNT": len(methods),
            "LEVEL_COUNT": level_count,
            "STATE_COUNT": len(self._program.states),
            "WRITE_FLAG": -1 if flag is None else flag,
            **{f"MOST_{what}": max([1, *counts]) for what, counts in needs.items()},
        }

    def _renaming(self, symbols: Sequence[str]) -> str:
        return "".join(f"#define {symbol} {self._name}_{symbol}\n" for symbol in symbols)

    def _template(self, file: str) -> str:
        text = c_text(__package__, file).replace("DTYPE_CODES", ",\n  ".join(_DTYPES))
        return re.sub(r"\bMODEL", self._name, text)
