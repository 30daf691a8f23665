"""A method of a .ptl file as an nn.Module, whose buffers are the file's tensors."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.tensors import to_tensor
from rushlight.compiler.frontend.migration.control_flow import SymbolicInterpreter
from rushlight.compiler.frontend.migration.values import Known, Refusal, UnknownText, with_tensors
from rushlight.errors import CompileError, ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.arguments import by_parameter
from rushlight.mobile.engine import ScriptEngine
from rushlight.mobile.reader import MobileFile
from rushlight.mobile.state import Convert, ModuleState, map_leaves, storage_of
from rushlight.reference.interpreter import Calls, Stack


def as_module(
    file: MobileFile, engine: ScriptEngine, name: str, inputs: Sequence[str]
) -> nn.Module:
    """It takes the parameters named in `inputs`. The others keep their defaults."""
    method, first, is_writer = file.methods[name], engine.first, name in engine.writers
    arrays: dict[int, Array] = {}
    first.mapped(_each_array(lambda array: arrays.setdefault(id(array), array)))
    names = {key: f"tensor_{number}" for number, key in enumerate(arrays)}
    uses = Counter(id(storage_of(array)) for array in arrays.values())
    shared = [key for key, array in arrays.items() if uses[id(storage_of(array))] > 1]

    def forward(self: nn.Module, *args: object, **kwargs: object) -> object:
        def held(array: Array) -> object:
            is_number = not array.ndim and not is_writer
            return Known(array) if is_number else getattr(self, names[id(array)])

        given = dict(zip(inputs, args, strict=False)) | kwargs
        values = to_tensors(by_parameter(name, method.parameters, (), given))
        aliases = [held(arrays[key]) for key in shared if is_writer]
        try:
            return _interpret(first.mapped(_each_array(held)), method.function, values, aliases)
        except (ExecutionError, Refusal) as error:
            raise _explain(file.program.name, error) from error

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(each, kind) for each in ("self", *inputs)]
    vars(forward)["__signature__"] = inspect.Signature(parameters)
    module: nn.Module = type("MobileModule", (nn.Module,), {"forward": forward})()
    for key, array in arrays.items():
        module.register_buffer(names[key], to_tensor(array))
    return module.eval()


def _each_array(convert: Callable[[Array], object]) -> Convert:
    """Reaches into prepacked and quantised layers too."""
    return lambda leaf: pytree.tree_map_only(np.ndarray, convert, leaf)


def to_tensors(values: Stack) -> Stack:
    return list(map_leaves(values, _each_array(to_tensor), {}))


def _interpret(state: ModuleState, function: int, arguments: Stack, aliases: Stack) -> object:
    interpreter = SymbolicInterpreter(state.program, function)
    before, structure = pytree.tree_flatten(state.module)
    versions = [tensor._version for tensor in aliases]
    (result,) = interpreter.call(function, [state.module, *arguments], Calls())
    interpreter.require_copies_unchanged()
    if versions != [tensor._version for tensor in aliases]:
        raise Refusal("writes to a tensor that shares its memory with another attribute")
    result = with_tensors(result)
    if any(isinstance(leaf, UnknownText) for leaf in pytree.tree_leaves(result)):
        raise Refusal("returns text that is made from its data")

    after, new_structure = pytree.tree_flatten(state.module)
    if new_structure != structure:
        raise Refusal("changes the length of a list or a dict that is one of its attributes")
    rebound = [(old, new) for old, new in zip(before, after, strict=True) if old is not new]
    for old, new in rebound:
        are_tensors = torch.is_tensor(old) and torch.is_tensor(new)
        if not are_tensors or (old.shape, old.dtype) != (new.shape, new.dtype):
            raise Refusal(
                "changes an attribute, other than to a tensor of the same shape and dtype"
            )
        if sum(new is other for other in after) > 1:
            raise Refusal("makes two of its attributes the same tensor")
    if rebound:
        result = pytree.tree_map_only(torch.Tensor, torch.clone, result)
        for old, new in [(old, new.clone()) for old, new in rebound]:
            old.copy_(new)
    return result


def _explain(model: str, error: BaseException) -> CompileError:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, Refusal):
        cause = cause.__cause__
    if cause is None and "data-dependent" in str(error):
        cause = Refusal("uses a value of its data where a compiled graph needs a fixed one")
    problem = f"it {cause}" if cause else str(error).partition("\n")[0]
    return CompileError(
        f"The model {model!r} cannot be migrated: {problem}. rushlight.load still runs the .ptl "
        "file as it is."
    )
