"""Primitives that raise, warn, compare identities, or ask about the interpreter."""

import operator as python
import warnings

from rushlight.errors import ExecutionError
from rushlight.mobile.objects import ScriptObject
from rushlight.mobile.ops.table import operator

operator("prim::unchecked_cast", "prim::unchecked_unwrap_optional")(lambda value: value)
operator("prim::Uninitialized")(lambda: None)
operator("prim::IfThenElse")(lambda condition, a, b: a if condition else b)
operator("prim::id")(lambda value: 0 if value is None else id(value))
operator("__is__")(python.is_)
operator("__isnot__")(python.is_not)

operator("device")(lambda name: name)
operator("prim::type")(lambda device: device.partition(":")[0])
operator("prim::index")(lambda device: int(device.partition(":")[2]) if ":" in device else None)

# A phone runs a model for inference alone.
operator("is_scripting")(lambda: True)
operator("is_grad_enabled", "is_autocast_enabled", "is_autocast_cpu_enabled")(lambda: False)
operator("_get_tracing_state")(lambda: False)
operator("has_torch_function")(lambda *values: False)
operator("set_grad_enabled", results=0)(lambda is_enabled: None)


@operator("prim::RaiseException")
def fail(message: str, class_name: str | None = None) -> None:
    raise ExecutionError(f"{class_name.rpartition('.')[2]}: {message}" if class_name else message)


@operator("warn")
def warn(message: str, stack_level: int = 2) -> None:
    warnings.warn(message, UserWarning, stacklevel=1)


@operator("_unwrap_optional")
def unwrap(value: object) -> object:
    if value is None:
        raise ExecutionError("an optional value is None where it must not be")
    return value


@operator("prim::ModuleContainerIndex.list", "prim::ModuleContainerIndex.dict")
def submodule(container: ScriptObject, key: int | str) -> object:
    """The members of a ModuleList are attributes whose names are numbers."""
    if isinstance(key, int) and key < 0:
        key += sum(name.isdigit() for name in container.names)
    if str(key) not in container.names:
        raise ExecutionError(f"{container.class_name} has no member {key!r}")
    return container.slots[container.names.index(str(key))]
