"""Primitives that raise, warn, compare identities, or ask about the interpreter."""

import warnings
from typing import Any

from rushlight.errors import ExecutionError
from rushlight.mobile.objects import ScriptObject
from rushlight.mobile.ops.table import primitive

primitive("prim::unchecked_cast", "prim::unchecked_unwrap_optional")(lambda value: value)
primitive("prim::Uninitialized")(lambda: None)
primitive("prim::IfThenElse")(lambda condition, a, b: a if condition else b)
primitive("prim::id")(lambda value: 0 if value is None else id(value))

primitive("device")(lambda name: name)
primitive("prim::type")(lambda device: device.partition(":")[0])
primitive("prim::index")(lambda device: int(device.partition(":")[2]) if ":" in device else None)

# A phone runs a model for inference alone.
primitive("is_scripting")(lambda: True)
primitive("is_grad_enabled", "is_autocast_enabled", "is_autocast_cpu_enabled")(lambda: False)
primitive("_get_tracing_state")(lambda: False)
primitive("has_torch_function")(lambda *values: False)


@primitive("set_grad_enabled")
def set_grad_enabled(is_enabled: bool) -> None:
    """No gradient is ever recorded."""


@primitive("prim::RaiseException")
def fail(message: str, class_name: str | None = None) -> None:
    raise ExecutionError(f"{class_name.rpartition('.')[2]}: {message}" if class_name else message)


@primitive("warn")
def warn(message: str, stack_level: int = 2) -> None:
    warnings.warn(message, UserWarning, stacklevel=1)


@primitive("__is__")
def is_same(a: Any, b: Any) -> bool:
    return a is b


@primitive("__isnot__")
def is_other(a: Any, b: Any) -> bool:
    return a is not b


@primitive("_unwrap_optional")
def unwrap(value: Any) -> Any:
    if value is None:
        raise ExecutionError("an optional value is None where it must not be")
    return value


@primitive("prim::ModuleContainerIndex.list", "prim::ModuleContainerIndex.dict")
def submodule(container: ScriptObject, key: int | str) -> Any:
    """The members of a ModuleList are attributes whose names are numbers."""
    if isinstance(key, int) and key < 0:
        key += sum(name.isdigit() for name in container.names)
    if str(key) not in container.names:
        raise ExecutionError(f"{container.class_name} has no member {key!r}")
    return container.slots[container.names.index(str(key))]
