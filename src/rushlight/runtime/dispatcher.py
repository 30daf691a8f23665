"""The interpreter of a compiled file: a call of a bound region goes to its backend."""

import weakref
from collections.abc import Iterable, Mapping
from functools import partial

from rushlight.format.bytecode import interpreted_functions, is_built_in, operator_names
from rushlight.format.program import Operator, ProgramFile
from rushlight.reference.interpreter import Calls, Implementation, Interpreter, Stack
from rushlight.runtime.backends.base import BoundRegion, Declined
from rushlight.runtime.custom_ops import as_custom_op
from rushlight.runtime.device_array import DeviceArray


class Dispatcher(Interpreter):
    """It owns its regions, and closes them once nothing, not even a call in flight, holds it."""

    def __init__(self, program: ProgramFile, regions: Mapping[int, BoundRegion]) -> None:
        self.regions = {
            index: (function.handle, regions[index])
            for index, function in enumerate(program.functions)
            if function.handle is not None and index in regions
        }
        self.entries = {index: region.run for index, region in regions.items()}
        # At exit a daemon thread may still be inside a kernel.
        weakref.finalize(self, _close_all, list(regions.values())).atexit = False
        super().__init__(program, [method.function for method in program.methods])

    def is_bound(self, index: int) -> bool:
        return index in self.regions

    def find(self, row: Operator) -> Implementation | None:
        return as_custom_op(row) or super().find(row)

    def custom_operators(self, root: int) -> list[str]:
        """Those that calling a function may run in Python."""
        reached = interpreted_functions(self.program, [root], self.is_bound)
        names = {name for i in reached for name in operator_names(self.program.functions[i])}
        return sorted(name for name in names if not is_built_in(name))

    def call(self, index: int, arguments: Stack, calls: Calls) -> Stack:
        if index in self.regions:
            handle, run = self.regions[index][0], self.entries[index]
            calls[handle.backend] += 1
            if handle.objects:
                bound = (self.regions[i][0] for i in handle.objects if i in self.regions)
                calls.update(f"{inner.backend} in {handle.backend}" for inner in bound)
                return run(arguments, partial(self.call, calls=calls))
            try:
                return run(arguments)
            except Declined:
                calls[handle.backend] -= 1
                if index not in self.bytecode:
                    self.prepare([index])
        if self.program.functions[index].handle is not None:
            arguments = [x.on_host() if isinstance(x, DeviceArray) else x for x in arguments]
        return super().call(index, arguments, calls)


def _close_all(regions: Iterable[BoundRegion]) -> None:
    for region in regions:
        region.close()
