"""A call of a method at some sizes, checked by the core and laid out once."""

import math
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import DTYPE_OF_CODE, INT64, Array, DType
from rushlight.format.program import Method, TreeKind
from rushlight.reference.interpreter import Stack
from rushlight.runtime import buffers
from rushlight.runtime.arguments import ArgumentBinder, Sizes
from rushlight.runtime.binding.models import CoreModel
from rushlight.runtime.c_tensors import BYTES, Tensors, copy_of, shape_of
from rushlight.runtime.device_array import DeviceArray
from rushlight.runtime.gpu import Resident
from rushlight.runtime.library import ffi, open_core
from rushlight.runtime.results import is_port

_MOST_PREPARED = 1024


class ArrayCall(NamedTuple):
    struct: Any
    input_count: int
    outputs: list[tuple[tuple[int, ...], DType]]
    kept_alive: object


class MethodPorts:
    """What the calls of one method share."""

    def __init__(self, model: CoreModel, number: int, method: Method) -> None:
        self.method, self.binder = method, ArgumentBinder(method)
        self.described = open_core().rushlight_method_at(model.pointer, number)
        for port, (label, _) in enumerate(self.binder.ports):
            model.label_input(number, port, label)

    def prepare(self, model: CoreModel, sizes: Sizes) -> "PreparedCall":
        """Raises InputError unless the method takes these sizes."""
        call: PreparedCall | None = model.prepared.get((self, sizes))
        if call is None:
            if len(model.prepared) >= _MOST_PREPARED:
                model.prepared.clear()
            call = model.prepared[self, sizes] = PreparedCall(model, self, sizes)
        return call


class PreparedCall:
    def __init__(self, model: CoreModel, ports: MethodPorts, sizes: Sizes) -> None:
        core, described, signature = open_core(), ports.described, ports.method.signature
        self._ports = ports
        count = len(sizes) - len(signature.inputs)
        self._ints = np.array(sizes[:count], INT64)
        forms = [*zip(sizes[count:], (spec.dtype for spec in signature.inputs), strict=True)]
        leaves = [leaf for _, leaf in ports.binder.ports]
        are_ints = [leaf.kind == TreeKind.SIZE for leaf in leaves]
        self._given = Tensors(
            [((), INT64) if x.kind == TreeKind.SIZE else forms[x.index] for x in leaves]
        )
        ints = (tensor for tensor, is_int in zip(self._given.each, are_ints, strict=True) if is_int)
        for position, tensor in enumerate(ints):
            tensor.data = ffi.from_buffer("int64_t[]", self._ints) + position
        self._inputs = [
            (leaf.index, tensor, *forms[leaf.index])
            for leaf, tensor, is_int in zip(leaves, self._given.each, are_ints, strict=True)
            if not is_int
        ]

        self._made = made = ffi.new("rushlight_tensor[]", described.output_count)
        given = model.pointer, described.name, self._given.array
        model.check(core.rushlight_output_shapes(*given, len(leaves), made, len(made)))
        names, values = (spec.name for spec in signature.symbols), core.rl_symbols_of(model.pointer)
        self.symbols = {name: values[position] for position, name in enumerate(names)}

        outputs = [(tensor, shape_of(tensor), DTYPE_OF_CODE[tensor.dtype]) for tensor in made]
        room = [abs(math.prod(shape)) * dtype.itemsize for _, shape, dtype in outputs]
        self.output_bytes = sum(room)
        self._outputs = [output for output in outputs if min(output[1], default=0) >= 0]
        self.late = [n for n, (_, shape, _) in enumerate(outputs) if min(shape, default=0) < 0]
        """The outputs whose shapes depend on data."""
        self._room = ffi.new("size_t[]", [min(x, sys.maxsize) for x in room])
        self._arguments = (*given, len(leaves), made, self._room, len(made))

    @cached_property
    def on_arrays(self) -> ArrayCall:
        """For a method whose inputs are its arguments, and none of whose outputs is late."""
        model, method, inputs, count, outputs, room, _ = self._arguments
        dtypes = ffi.new("uintptr_t[]", [id(dtype) for *_, dtype in self._inputs])
        layout = id(np.ndarray), object.__basicsize__, tuple.__basicsize__
        fields = model, method, inputs, outputs, room, count, len(outputs), dtypes, *layout
        forms = [(shape, dtype) for _, shape, dtype in self._outputs]
        return ArrayCall(
            ffi.new("rl_array_call *", fields), count, forms, (dtypes, self._given, outputs, room)
        )

    def run(self, model: CoreModel, inputs: Sequence[Array], residents: Any = None) -> list[Any]:
        """The inputs are contiguous and aligned, and have the sizes that it was prepared for."""
        for index, tensor, _, _ in self._inputs:
            tensor.data = ffi.from_buffer(BYTES, inputs[index])
        results = []
        try:
            for tensor, shape, dtype in self._outputs:
                results.append(value := buffers.allocate(shape, dtype))
                tensor.data = ffi.from_buffer(BYTES, value)
        except (MemoryError, ValueError) as error:
            raise ExecutionError(f"The model cannot run at these sizes: {error}") from error
        for position in self.late:
            self._made[position].data = ffi.NULL
        if residents is None:
            model.check(open_core().rushlight_run_into(*self._arguments))
        else:
            model.check(open_core().rl_run_with_residents(*self._arguments, residents))
        for position in self.late:
            results.insert(position, copy_of(self._made[position]))
        return results

    def run_on_device(self, model: CoreModel, inputs: Stack) -> list[Any]:
        """For a method that takes and gives DeviceArrays."""
        parts = [x.parts() if isinstance(x, DeviceArray) else (x, None) for x in inputs]
        leaves = (leaf for _, leaf in self._ports.binder.ports)
        given = [parts[x.index][1] if x.kind == TreeKind.TENSOR else None for x in leaves]
        residents = ffi.new("rl_resident *[]", len(given) + len(self._made))
        residents[0 : len(given)] = [x.pointer if x else ffi.NULL for x in given]
        arrays = self.run(model, [array for array, _ in parts], residents)
        made = [Resident(x) if x else None for x in [*residents][len(given) :]]
        specs = self._ports.method.signature.outputs
        results = filter(is_port, self._ports.method.result.leaves())
        return [
            DeviceArray.adopt(array, resident)
            if leaf.kind == TreeKind.TENSOR and specs[leaf.index].is_on_device
            else array
            for leaf, array, resident in zip(results, arrays, made, strict=True)
        ]
