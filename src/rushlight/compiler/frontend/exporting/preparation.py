"""Temporary changes to programs that torch exports but would then fail to decompose whole."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from unittest import mock

import torch
from torch._C import DispatchKey
from torch._export import config
from torch._higher_order_ops import effects
from torch._library.effects import EffectType
from torch.export import ExportedProgram, exported_program
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node
from torch.fx.node import Argument, Target, map_arg
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.decompositions import fake_quantization
from rushlight.compiler.frontend.exported.fx import (
    all_nodes,
    input_nodes,
    operator_name,
    stored_value,
    user_inputs,
    viewed_base,
    written_in_place,
    written_nodes,
)
from rushlight.compiler.frontend.stand_ins.detectors import counting_from_zero

_CONTROL_FLOW = tuple(f"higher_order::{op}" for op in ("cond", "while_loop", "scan", "map_impl"))
_LEARNT_GRIDS: dict[str, Callable[..., torch.Tensor]] = {
    "aten::_fake_quantize_learnable_per_tensor_affine": fake_quantization.learnt_per_tensor,
    "aten::_fake_quantize_learnable_per_channel_affine": fake_quantization.learnt_per_channel,
}

Undo = Callable[[], object]


@contextmanager
def prepared(program: ExportedProgram) -> Iterator[None]:
    with ExitStack() as stack:
        # The first form hands a mutating operator its tensors, where the second has their bases.
        stack.enter_context(config.patch(enable_auto_functionalized_v2_for_export=False))
        # PyTorch 2.11 takes this for dead code, so that a singular matrix would raise no error.
        if effects._get_effect(check := torch.ops.aten._linalg_check_errors.default) is None:
            stack.callback(effects._register_effectful_op(check, EffectType.ORDERED).destroy)
        stack.enter_context(counting_from_zero())
        if _is_all_on_cpu(program):
            stack.enter_context(_overriding_only_for_cpu())
        changes = (
            _still_observers,
            _inline_learnt_grids,
            _promote_written_constants,
            _untie_unread_names,
            _separate_operands,
        )
        for change in changes:
            for undo in change(program):
                stack.callback(undo)
        yield


def _is_all_on_cpu(program: ExportedProgram) -> bool:
    nodes = (*user_inputs(program), *all_nodes(program))
    fakes = pytree.tree_leaves([node.meta.get("val") for node in nodes])
    return all(fake.is_cpu for fake in fakes if isinstance(fake, torch.Tensor))


def _overriding_only_for_cpu() -> AbstractContextManager[object]:
    """Torch would override each composite operator for 12 devices, which takes long."""
    return mock.patch.multiple(
        exported_program,
        create=True,
        _BACKEND_KEYS_TO_OVERRIDE=[DispatchKey.CPU, DispatchKey.Meta],
        _AUTOGRAD_ALIAS_BACKEND_KEYS_TO_OVERRIDE=[
            DispatchKey.AutogradCPU,
            DispatchKey.AutogradMeta,
        ],
    )


def _still_observers(program: ExportedProgram) -> Iterator[Undo]:
    """A fused fake quantiser writes its buffers even if its observer is switched off."""
    fused = torch.ops.aten.fused_moving_avg_obs_fake_quant.default
    own = {
        node: stored_value(program, spec.target)
        for spec, node in input_nodes(program)
        if spec.target and {user.target for user in node.users} == {fused}
    }
    for node in program.graph.nodes:
        if (
            node.target is fused
            and all(buffer in own for buffer in node.args[1:7])
            and not own[node.args[1]]
        ):
            yield partial(_redirect, node, fused, node.args)
            _redirect(node, fake_quantization.unobserved, (bool(own[node.args[2]]), *node.args))


def _inline_learnt_grids(program: ExportedProgram) -> Iterator[Undo]:
    """Torch asks for an operator's shapes before it decomposes it, and has no rule for these."""
    for node in program.graph.nodes:
        if decomposition := _LEARNT_GRIDS.get(operator_name(node.target)):
            yield partial(_redirect, node, node.target, node.args)
            _redirect(node, decomposition, node.args)


def _redirect(node: Node, target: Target, args: tuple[Argument, ...]) -> None:
    node.target, node.args = target, args


def _promote_written_constants(program: ExportedProgram) -> Iterator[Undo]:
    """A plain attribute that is written in place becomes a buffer."""
    written = written_in_place(program)
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.CONSTANT_TENSOR and spec.target in written:
            yield partial(vars(spec).update, dict(vars(spec)))
            spec.kind, spec.persistent = InputKind.BUFFER, False


def _untie_unread_names(program: ExportedProgram) -> Iterator[Undo]:
    """A written buffer with two names is used under one, and the other gets a stand-in."""
    written = {id(stored_value(program, name)) for name in written_in_place(program)}
    for spec, node in input_nodes(program):
        if spec.kind == InputKind.BUFFER and not node.users:
            holder = program.state_dict if spec.target in program.state_dict else program.constants
            if id(tensor := holder[spec.target]) in written:
                yield partial(holder.update, {spec.target: tensor})
                holder[spec.target] = torch.empty_like(tensor)


def _separate_operands(program: ExportedProgram) -> Iterator[Undo]:
    """A tensor that a loop both carries and captures is cloned, which the importer ignores."""
    modules = [m for m in program.graph_module.modules() if isinstance(m, GraphModule)]
    if any(node.op == "placeholder" for m in modules[1:] for node in written_nodes(m.graph)):
        return  # a clone would swallow the write
    for module in modules:
        for node in list(module.graph.nodes):
            if operator_name(node.target) in _CONTROL_FLOW:
                yield _clone_repeated_operands(module, node)


def _clone_repeated_operands(module: GraphModule, node: Node) -> Undo:
    original, bases, clones = node.args, set(), []

    def separate(operand: Node) -> Node:
        base = viewed_base(operand)
        if base not in bases or not isinstance(operand.meta.get("val"), torch.Tensor):
            bases.add(base)
            return operand
        with module.graph.inserting_before(node):
            clones.append(module.graph.call_function(torch.ops.aten.clone.default, (operand,)))
        clones[-1].meta = {**node.meta, "val": operand.meta["val"], "unbacked_bindings": {}}
        return clones[-1]

    def undo() -> None:
        node.args = original
        for clone in clones:
            module.graph.erase_node(clone)
        module.recompile()

    node.args = map_arg(original, separate)
    module.recompile()
    return undo
