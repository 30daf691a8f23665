"""The eager implementations of torch.library operators, for the self-check to call."""

from collections.abc import Callable

import numpy as np
import torch
from torch._ops import OpOverload

from rushlight.compiler.frontend.exported.fx import named_arguments
from rushlight.compiler.frontend.exported.tensors import to_array, to_tensor
from rushlight.format.dtypes import DTYPE_OF_CODE


def eager_implementation(target: OpOverload, node: torch.fx.Node) -> Callable[..., object]:
    """A function of the schema's arguments by position, with arrays in place of tensors."""
    parameters = target._schema.arguments
    traced = named_arguments(node) if node.target is target else {}

    def to_torch(parameter: torch.Argument, argument: object) -> object:
        if isinstance(argument, list | tuple):
            return [to_torch(parameter, item) for item in argument]
        if isinstance(argument, np.ndarray):
            return to_tensor(argument)
        if "ScalarType" in str(parameter.real_type) and isinstance(argument, int | np.dtype):
            dtype = argument if isinstance(argument, np.dtype) else DTYPE_OF_CODE[argument]
            return getattr(torch, dtype.name)
        # The IR holds no devices or layouts, so those are the ones that were traced.
        was = traced.get(parameter.name)
        return was if isinstance(was, torch.device | torch.layout) else argument

    def run(*arguments: object) -> object:
        pairs = [(p, to_torch(p, a)) for p, a in zip(parameters, arguments, strict=True)]
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            result = target(
                *(value for parameter, value in pairs if not parameter.kwarg_only),
                **{parameter.name: value for parameter, value in pairs if parameter.kwarg_only},
            )
        mutated = [value for p, value in pairs if p.alias_info and p.alias_info.is_write]
        leaves = torch.utils._pytree.tree_leaves([result, mutated])
        arrays = tuple(to_array(leaf) for leaf in leaves if leaf is not None)
        return arrays[0] if len(arrays) == 1 else arrays or None

    return run
