"""Before torch decomposes a graph, it runs it to learn which inputs are written, and what effects
there are. That run can leave out every operator that is known to do no more than give a result.
"""

import operator
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch._C import DispatchKey
from torch._functorch import aot_autograd
from torch._ops import OpOverload
from torch.fx import Interpreter, Node
from torch.fx.experimental.symbolic_shapes import PropagateUnbackedSymInts

from rushlight.compiler.frontend.exported.fx import named_arguments, operand_of
from rushlight.compiler.frontend.stand_ins.replacing import (
    Replacements,
    replaced_if_present,
    replaced_method,
)

_PURE = frozenset(
    """adaptive_avg_pool2d avg_pool2d bmm cat conv1d conv2d embedding gelu hardsigmoid hardswish
    hardtanh index layer_norm linear matmul max_pool2d mean pad rms_norm
    scaled_dot_product_attention softmax stack sum""".split()
)
"""A composite's schema is no proof: it may write its operand, or return it, and not say so."""


def replacements() -> Replacements:
    name = "run_functionalized_fw_and_collect_metadata"
    yield replaced_if_present(aot_autograd, name, _rehearser)


def _rehearser(original: Callable[..., Callable[..., object]], *args: Any, **kwargs: Any) -> object:
    rehearse = original(*args, **kwargs)

    def rehearse_briefly(*inputs: object) -> object:
        def run(*arguments: Any) -> object:
            replacement.close()  # a branch or a loop's body may be traced meanwhile, and kept
            return _run_briefly(*arguments)

        with ExitStack() as replacement:
            replacement.enter_context(replaced_method(PropagateUnbackedSymInts, "run", run))
            return rehearse(*inputs)

    return rehearse_briefly


def _run_briefly(
    original: Callable[..., object], interpreter: Interpreter, *inputs: object
) -> object:
    nodes = list(interpreter.graph.nodes)
    if any(node.meta.get("unbacked_bindings") for node in nodes):
        return original(interpreter, *inputs)
    idle: set[Node] = set()
    for node in nodes:
        if node.op == "call_function" and "val" in node.meta and _is_idle(node, idle):
            idle.add(node)
    read = {x for node in nodes if node not in idle for x in node.all_input_nodes}
    results = {node: _stand_in(node) if node in read else None for node in nodes if node in idle}
    return original(interpreter, *inputs, initial_env=results)


def _is_idle(node: Node, idle: set[Node]) -> bool:
    """Whether it has no effect, and its result shares no memory with an input."""
    target = node.target
    if target is operator.getitem:
        return operand_of(node) in idle
    if not isinstance(target, OpOverload) or target is torch.ops.aten.sym_size.int:
        return isinstance(node.meta["val"], torch.SymInt)
    shared = [n for n, each in enumerate(target._schema.arguments) if each.alias_info]
    if shared and not (shared == [0] and node.args[0] in idle):
        return False
    return target.namespace == "aten" and (target.is_view or _is_pure(node, target))


def _is_pure(node: Node, target: OpOverload) -> bool:
    """But for what its schema says that it writes."""
    name = target.overloadpacket.__name__.removesuffix("_")
    if name == "batch_norm":
        return not named_arguments(node)["training"]
    is_composite = target.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd)
    return name in _PURE or (torch.Tag.pointwise in target.tags and not is_composite)


def _stand_in(node: Node) -> object:
    def empty(x: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)

    return torch.utils._pytree.tree_map_only(torch.Tensor, empty, node.meta["val"])
