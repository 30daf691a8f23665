"""The instructions that only PyTorch Mobile's files and upgraders contain."""

from typing import Any

from rushlight.errors import ExecutionError
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Function
from rushlight.mobile.objects import ScriptObject, is_instance, named_tuple


def pop(stack: list[Any], count: int) -> list[Any]:
    start = len(stack) - count
    values = stack[start:]
    del stack[start:]
    return values


def execute(
    function: Function, position: int, stack: list[Any], tensor: type | tuple[type, ...]
) -> None:
    """Runs an instruction on objects, tuples or dicts. `tensor` is the class of tensors."""
    opcode, x, n = function.instructions[position]
    match opcode:
        case Opcode.GET_ATTR:
            owner = as_object(stack.pop())
            if x >= len(owner.slots):
                raise ExecutionError(f"an object of {owner.class_name} has no attribute {x}")
            stack.append(owner.slots[x])
        case Opcode.SET_ATTR:
            value, slots = stack.pop(), as_object(stack.pop()).slots
            # A file does not say how many attributes a class has.
            slots += [None] * (x + 1 - len(slots))
            slots[x] = value
        case Opcode.CREATE_OBJECT:
            stack.append(ScriptObject(function.types[x].name))
        case Opcode.ISINSTANCE:
            value = stack.pop()
            stack.append(any(is_instance(value, t, tensor) for t in function.types[x : x + n]))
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
            if any(isinstance(key, tensor) for key in items[::2]):
                raise ExecutionError("a dict cannot have tensors as keys. Use strings or numbers")
            stack.append(dict(zip(items[::2], items[1::2], strict=True)))


def as_object(value: Any) -> ScriptObject:
    if not isinstance(value, ScriptObject):
        raise ExecutionError(f"expected an object, not a value of type {type(value).__name__}")
    return value
