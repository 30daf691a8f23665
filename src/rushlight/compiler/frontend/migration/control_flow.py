"""The interpreter on torch.export's values. A branch or a loop on data becomes one in the graph."""

from dataclasses import replace
from typing import TypeAlias

import torch
from torch._higher_order_ops.cond import cond_op
from torch._higher_order_ops.while_loop import while_loop_op
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from rushlight.compiler.frontend.exported.fakes import SYMBOLIC, Symbolic
from rushlight.compiler.frontend.migration import operators
from rushlight.compiler.frontend.migration.values import Known, Refusal, boxed, with_tensors
from rushlight.format.opcodes import Opcode
from rushlight.format.program import Operator, ProgramFile
from rushlight.mobile.branches import arms_of, certain_failure
from rushlight.mobile.interpreter import ScriptInterpreter
from rushlight.reference.interpreter import Frame, Implementation, Interpreter, Stack

Tensors: TypeAlias = tuple[torch.Tensor, ...]


class SymbolicInterpreter(ScriptInterpreter):
    tensor_type = (torch.Tensor, Known)

    def __init__(self, program: ProgramFile, root: int) -> None:
        super().__init__(program, [root])
        self._copied: list[tuple[torch.Tensor, int]] = []
        """Tensors that a block passed on as copies, and those copies, with their versions then."""

    def find(self, row: Operator) -> Implementation:
        return operators.find(row.name)

    def require_copies_unchanged(self) -> None:
        if any(tensor._version != version for tensor, version in self._copied):
            raise Refusal("writes in place to a tensor that a branch or a loop on data passed on")

    def branch(self, frame: Frame) -> int:
        condition, function = frame.stack[-1], frame.bytecode.function
        if not free_unbacked_symbols(condition):
            return super().branch(frame)  # on sizes, which torch records as a guard
        frame.stack.pop()
        if (arms := arms_of(function, frame.position)) is None:
            raise Refusal("branches on data in a way that TorchScript never writes")
        for raises, other, holds in ((*arms, torch.sym_not(condition)), (*arms[::-1], condition)):
            if message := certain_failure(function, raises):
                torch.ops.aten._assert_async.msg(boxed(holds), message)
                return other.start
        block = _Block(self, frame, range(arms[0].start, arms[1].stop))
        then, otherwise = (lambda *outer, arm=arm: block.run(arm, [], outer) for arm in arms)
        frame.stack.extend(self._take(block, cond_op(condition, then, otherwise, block.operands)))
        return arms[1].stop

    def loop(self, frame: Frame) -> int:
        _, jump, n = frame.bytecode.function.instructions[frame.position]
        count, limit, condition, *carried = frame.stack[-n - 1 :]
        del frame.stack[-n - 1 :]
        body = range(frame.position + 1, frame.position + jump - 1)
        block = _Block(self, frame, body)
        first = block.flatten([count, limit, condition, *carried])

        def goes_on(*values: torch.Tensor) -> torch.Tensor:
            count, limit, condition, *_ = values
            return (count < limit) & condition

        def step(*values: torch.Tensor) -> Tensors:
            count, limit, _, *carried = block.unflatten(values[: len(first)])
            return block.run(body, [count + 1, limit, count, *carried], values[len(first) :])

        block.passed_on += pytree.tree_leaves(carried)
        # Torch declares the carried values as a tuple of exactly one.
        results = while_loop_op(goes_on, step, first, block.operands)  # type: ignore[arg-type]
        frame.stack.extend(self._take(block, results)[3:])
        return frame.position + jump

    def _take(self, block: "_Block", results: Tensors) -> Stack:
        if passed_on := [x for x in block.passed_on if torch.is_tensor(x)]:
            self._copied += [(tensor, tensor._version) for tensor in (*passed_on, *results)]
        return block.unflatten(results)


class _Block:
    """Instructions that torch traces as a function of tensors, apart from what is round them."""

    def __init__(self, interpreter: Interpreter, frame: Frame, span: range) -> None:
        self._interpreter, self._frame = interpreter, frame
        function = frame.bytecode.function
        code = function.instructions[span.start : span.stop]
        reads = (Opcode.LOAD, Opcode.MOVE)
        registers = {x: frame.registers[x] for opcode, x, _ in code if opcode in reads}
        constants = {x: function.constants[x] for opcode, x, _ in code if opcode == Opcode.LOADC}
        self._leaves, self._structure = pytree.tree_flatten((registers, constants))
        traced = (torch.Tensor, *SYMBOLIC)
        self._outer = list({id(x): x for x in self._leaves if isinstance(x, traced)}.values())
        self.operands = tuple(x if isinstance(x, torch.SymInt) else boxed(x) for x in self._outer)
        self.passed_on: list[object] = []
        self._form: tuple[pytree.TreeSpec, list[object]] | None = None

    def run(self, span: range, stack: Stack, operands: Tensors) -> Tensors:
        inner = {
            id(outer): operand.item() if isinstance(outer, SYMBOLIC[1:]) else operand
            for outer, operand in zip(self._outer, operands, strict=True)
        }
        leaves = [inner.get(id(leaf), leaf) for leaf in self._leaves]
        registers, constants = held = pytree.tree_unflatten(leaves, self._structure)
        tensors = [x for x in (*leaves, *pytree.tree_leaves(stack)) if torch.is_tensor(x)]
        versions = [tensor._version for tensor in tensors]

        bytecode, _, _, all_registers, calls = self._frame
        table = [constants.get(x) for x in range(len(bytecode.function.constants))]
        bytecode = bytecode._replace(function=replace(bytecode.function, constants=tuple(table)))
        listed = [registers.get(x) for x in range(len(all_registers))]
        frame = Frame(bytecode, span.start, stack, listed, calls)
        results = self._interpreter.run_until(frame, span.stop)

        if list(map(id, pytree.tree_leaves(held))) != list(map(id, leaves)):
            raise Refusal("changes a list, a dict or an attribute in a branch or a loop on data")
        if versions != [tensor._version for tensor in tensors]:
            raise Refusal("writes in place to an outer tensor in a branch or a loop on data")
        bases = [
            x if x._base is None else x._base
            for x in pytree.tree_leaves(results)
            if torch.is_tensor(x)
        ]
        self.passed_on += [x for x in self._outer if any(inner[id(x)] is base for base in bases)]
        return self.flatten(results)

    def flatten(self, values: Stack) -> Tensors:
        """As fresh tensors. Each call must give values of the same form."""
        leaves, structure = pytree.tree_flatten(with_tensors(values))
        kinds = list(map(_unboxer, leaves))
        self._form = self._form or (structure, kinds)
        if self._form != (structure, kinds):
            raise Refusal("gives lists, text or optional values that depend on its data")
        chosen = (x for x, kind in zip(leaves, kinds, strict=True) if callable(kind))
        return tuple(boxed(x).clone(memory_format=torch.contiguous_format) for x in chosen)

    def unflatten(self, tensors: Tensors) -> Stack:
        assert self._form is not None
        (structure, kinds), rest = self._form, iter(tensors)
        leaves = [kind(next(rest)) if callable(kind) else kind for kind in kinds]
        return list(pytree.tree_unflatten(leaves, structure))


def _unboxer(leaf: object) -> object:
    """What turns a block's tensor back into such a leaf, or else the leaf, which is fixed."""
    if isinstance(leaf, bool | int | float | Symbolic):
        return _as_number
    return _as_tensor if torch.is_tensor(leaf) else leaf


def _as_number(tensor: torch.Tensor) -> float:
    return tensor.item()


def _as_tensor(tensor: torch.Tensor) -> torch.Tensor:
    return tensor
