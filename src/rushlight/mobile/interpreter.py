"""The interpreter with TorchScript's operators, and its instructions on objects and containers."""

from contextvars import ContextVar
from functools import cached_property

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Operator
from rushlight.format.verifier import MAX_CALL_DEPTH
from rushlight.mobile import ops
from rushlight.mobile.objects import ScriptObject, is_instance, named_tuple
from rushlight.reference.interpreter import Calls, Frame, Implementation, Interpreter, Stack, pop
from rushlight.runtime.custom_ops import as_custom_op

_interface_depth = ContextVar("interface_depth", default=0)


class ScriptInterpreter(Interpreter):
    tensor_type: type | tuple[type, ...] = np.ndarray

    def find(self, row: Operator) -> Implementation | None:
        return ops.find(row.name) or as_custom_op(row)

    def execute(self, frame: Frame) -> None:
        function, stack = frame.bytecode.function, frame.stack
        opcode, x, n = function.instructions[frame.position]
        match opcode:
            case Opcode.INTERFACE_CALL:
                stack += self._call_method(function.constants[x], pop(stack, n), frame.calls)
            case Opcode.GET_ATTR:
                owner = _as_object(stack.pop())
                if x >= len(owner.slots):
                    raise ExecutionError(f"an object of {owner.class_name} has no attribute {x}")
                stack.append(owner.slots[x])
            case Opcode.SET_ATTR:
                value, slots = stack.pop(), _as_object(stack.pop()).slots
                # A file does not say how many attributes a class has.
                slots += [None] * (x + 1 - len(slots))
                slots[x] = value
            case Opcode.CREATE_OBJECT:
                stack.append(ScriptObject(function.types[x].name))
            case Opcode.ISINSTANCE:
                value = stack.pop()
                stack.append(
                    any(is_instance(value, t, self.tensor_type) for t in function.types[x : x + n])
                )
            case Opcode.TUPLE_CONSTRUCT:
                stack.append(tuple(pop(stack, x)))
            case Opcode.NAMED_TUPLE_CONSTRUCT:
                stack.append(named_tuple(function.types[x], pop(stack, n)))
            case Opcode.TUPLE_SLICE:
                items = stack.pop()
                if not isinstance(items, tuple) or len(items) < x + n:
                    raise ExecutionError(f"expected a tuple of at least {x + n} values")
                stack.append(items[x : x + n])
            case Opcode.DICT_CONSTRUCT:
                items = pop(stack, n)
                if any(isinstance(key, self.tensor_type) for key in items[::2]):
                    raise ExecutionError(
                        "a dict cannot have tensors as keys. Use strings or numbers"
                    )
                stack.append(dict(zip(items[::2], items[1::2], strict=True)))

    def _call_method(self, name: str, arguments: Stack, calls: Calls) -> Stack:
        """The object chooses the function, so the verifier can check neither it nor the depth."""
        qualified = f"{_as_object(arguments[0]).class_name}.{name}"
        index = self._function_indices.get(qualified)
        if index not in self.bytecode:
            raise ExecutionError(f"The file lacks the method {qualified}. Export the model again.")
        callee = self.program.functions[index]
        if (callee.argument_count, callee.result_count) != (len(arguments), 1):
            raise ExecutionError(f"{qualified} does not take {len(arguments)} values and give one.")
        depth = _interface_depth.get()
        if depth >= MAX_CALL_DEPTH:
            raise ExecutionError(f"Calls of {qualified} nest more than {MAX_CALL_DEPTH} deep.")
        token = _interface_depth.set(depth + 1)
        try:
            return self.call(index, arguments, calls)
        finally:
            _interface_depth.reset(token)

    @cached_property
    def _function_indices(self) -> dict[str, int]:
        return {function.name: index for index, function in enumerate(self.program.functions)}


def _as_object(value: object) -> ScriptObject:
    if not isinstance(value, ScriptObject):
        raise ExecutionError(f"expected an object, not a value of type {type(value).__name__}")
    return value
