"""The application's operators, as callbacks that the core can call."""

import ctypes
import json
import threading
import weakref
from typing import Any

import numpy as np

from rushlight.errors import ExecutionError, FileError
from rushlight.format.bytecode import is_built_in
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.program import ProgramFile
from rushlight.runtime.binding.failures import note_cause, note_failure
from rushlight.runtime.c_operator import COperator
from rushlight.runtime.c_tensors import Tensors, copy_of, view_of
from rushlight.runtime.custom_ops import call_custom_op, find_c_operator
from rushlight.runtime.library import c_string, ffi, open_core, text_of

_KINDS = {
    name.removeprefix("RUSHLIGHT_"): number
    for number, name in ffi.typeof("rushlight_kind").elements.items()
}
_INTERRUPTED = c_string("it was interrupted")
_this_thread = threading.local()


class Operators:
    """The table for one load. It closes the C operators that it made when it goes."""

    def __init__(self, program: ProgramFile) -> None:
        used = {row.name for function in program.functions for row in function.operators}
        self._instances: list[COperator] = []
        weakref.finalize(self, _close_all, self._instances).atexit = False
        self._kept_alive: list[object] = []
        rows = [self._row(name) for name in sorted(used) if not is_built_in(name)]
        self.table = ffi.new("rushlight_operator[]", [*rows, {}])

    def _row(self, name: str) -> dict[str, object]:
        """A function may yet be registered, so each name has that callback."""
        row = {"name": c_string(name), "call": _call}
        if kind := find_c_operator(name):
            row["context"] = ffi.new_handle((kind, self._instances))
            row |= {"open": _open, "input_count": kind.inputs, "output_count": kind.outputs}
        self._kept_alive.append(row)
        return row


def _close_all(instances: list[COperator]) -> None:
    for instance in instances:
        instance.close()


def _complain(error: Exception, text: str) -> Any:
    note_cause(error)
    _this_thread.complaint = c_string(text)
    return _this_thread.complaint


def _from_value(value: Any) -> object:
    kind = value.kind
    if kind == _KINDS["TENSOR"]:
        return view_of(value.tensor)
    if kind == _KINDS["LIST"]:
        return [_from_value(value.items[n]) for n in range(value.count)]
    if kind == _KINDS["TEXT"]:
        return ffi.unpack(value.text, value.count).decode("utf-8", "surrogatepass")
    numbers = {
        _KINDS["TRUTH"]: bool(value.integer),
        _KINDS["INTEGER"]: value.integer,
        _KINDS["REAL"]: value.real,
        _KINDS["COMPLEX"]: complex(value.real, value.imaginary),
    }
    return numbers.get(kind)


def _give(call: Any, result: object) -> int:
    fields: dict[str, object]
    if isinstance(result, np.ndarray) and result.dtype in CODE_OF_DTYPE:
        tensors = Tensors.over([result])
        fields = {"kind": _KINDS["TENSOR"], "tensor": tensors.array[0]}
    elif isinstance(result, int):
        kind = "TRUTH" if isinstance(result, bool) else "INTEGER"
        fields = {"kind": _KINDS[kind], "integer": result}
    elif isinstance(result, float | complex):
        kind = "REAL" if isinstance(result, float) else "COMPLEX"
        fields = {"kind": _KINDS[kind], "real": result.real, "imaginary": result.imag}
    elif result is None:
        fields = {"kind": _KINDS["NONE"]}
    else:
        found = getattr(result, "dtype", type(result).__name__)
        raise ExecutionError(f"its function returned {found}, which no model can take")
    return int(open_core().rushlight_give(call, ffi.new("rushlight_value *", fields)))


def _call_function(_context: object, call: Any) -> Any:
    try:
        arguments = [_from_value(call.arguments[n]) for n in range(call.argument_count)]
        for result in call_custom_op(text_of(call.name), call.result_count, *arguments):
            if _give(call, result):
                break
    except Exception as error:
        return _complain(error, str(error) or type(error).__name__)
    return ffi.NULL


def _saved_state(saved: Any) -> dict[str, object]:
    """Its arrays are copies, since the application may keep them for longer than the model."""
    arrays = [copy_of(saved.arrays[n]) for n in range(saved.array_count)]
    for array in arrays:
        array.flags.writeable = False
    try:
        fields = json.loads(ffi.unpack(saved.json, saved.json_bytes))
        return dict(fields["values"]) | {key: arrays[n] for key, n in fields["arrays"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FileError("The state of a C operator is damaged. Compile it again.") from error


def _open_object(context: Any, saved: Any, made: Any) -> Any:
    kind, instances = ffi.from_handle(context)
    state, instance = _saved_state(saved), kind.__new__(kind)
    try:
        instance.set_state(state)
        instances.append(instance)
        made.run = ffi.cast(ffi.typeof(made.run), _address(instance.function))
        made.state = ffi.cast("void *", _address(instance.pointer))
    except Exception as error:
        return _complain(error, f"{type(error).__name__}: {error}")
    return ffi.NULL


def _address(pointer: Any) -> int:
    if pointer is None or isinstance(pointer, int):
        return pointer or 0
    if isinstance(pointer, ffi.CData):
        return int(ffi.cast("uintptr_t", pointer))
    if isinstance(pointer, str | bytes):
        raise TypeError(f"{pointer!r} is not a pointer")
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


_FIELDS = {name: field.type for name, field in ffi.typeof("rushlight_operator").fields}
_call = ffi.callback(_FIELDS["call"], _call_function, error=_INTERRUPTED, onerror=note_failure)
_open = ffi.callback(_FIELDS["open"], _open_object, error=_INTERRUPTED, onerror=note_failure)
