"""A bundle describes its methods before it has a model, so it keeps what the core says of them."""

from collections.abc import Iterable
from typing import Any

from rushlight.format.program import ProgramFile
from rushlight.format.reader import contents_of
from rushlight.runtime.binding.file import CoreFile, Terms
from rushlight.runtime.library import open_core, text_of
from rushlight.runtime.trust import FORBIDDEN
from rushlight.sdk.code import braced, string_literal


def describe_methods(program: ProgramFile, saved: bytes) -> list[str]:
    """The rushlight_method of each, in C."""
    file = CoreFile(contents_of(saved), threads=1)
    model = file.bind(program, Terms(FORBIDDEN, is_interpreted=True))
    numbers = range(len(program.methods))
    return [_method(open_core().rushlight_method_at(model.pointer, n)) for n in numbers]


def _method(method: Any) -> str:
    sides = method.inputs[0 : method.input_count], method.outputs[0 : method.output_count]
    ports = (_array("rushlight_port", map(_port, side)) for side in sides)
    return braced([string_literal(text_of(method.name)), *ports, *map(len, sides)])


def _port(port: Any) -> str:
    shape = _array("int64_t", (port.shape[axis] for axis in range(port.rank)))
    numbers = port.rank, port.dtype, port.element_bytes, port.is_mutated
    return braced([string_literal(text_of(port.name)), shape, *numbers])


def _array(element: str, items: Iterable[object]) -> str:
    """A constant array, with a final zero because C has no empty one."""
    return f"(const {element}[]){braced([*items, 0])}"
