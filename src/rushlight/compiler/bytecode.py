"""Turns a block of nodes into a function for the stack machine."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from rushlight.compiler.ir.graph import (
    CALL,
    IF,
    LOOP,
    Argument,
    Block,
    Constant,
    Definition,
    Node,
    Region,
    Value,
    flatten,
    is_in_place,
    values_in,
)
from rushlight.compiler.ir.symbolic import Expr, Symbol, to_size
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import Function, Operator, WeightRef
from rushlight.format.sizes import Formula, Size

_NO_LIMIT = 2**63 - 1
_SIZE_OPERATORS = {
    "+": "aten::add.int",
    "*": "aten::mul.int",
    "//": "aten::floordiv.int",
    "%": "aten::remainder.int",
    "min": "prim::min.int",
    "max": "prim::max.int",
}


def emit_function(
    name: str,
    block: Block,
    discovered: Sequence[Symbol],
    weight_of: Callable[[Constant], int],
    callees: Mapping[Region, int],
) -> Function:
    """A function from the block's parameters and symbols to its results and `discovered`.

    A region in `callees` becomes a call of that function. The nodes of any other stand inline.
    """
    code = _FunctionBuilder(weight_of, callees)
    code.store([*block.params, *block.symbols])
    code.block(block, partial(code.push_all, [*block.results, *(s.dim for s in discovered)]))
    code.add(Opcode.RET)
    return Function(
        name,
        argument_count=len(block.params) + len(block.symbols),
        result_count=len(block.results) + len(discovered),
        register_count=code.register_count,
        instructions=tuple(code.instructions),
        operators=tuple(code.operators),
        constants=tuple(code.constants),
        origins=tuple(code.origins),
    )


def _as_literal(arg: Argument) -> Any:
    if isinstance(arg, list | tuple):
        return tuple(map(_as_literal, arg))
    if isinstance(arg, np.dtype):
        return CODE_OF_DTYPE[arg]
    return arg.item() if isinstance(arg, np.generic) else arg


class _FunctionBuilder:
    def __init__(self, weight_of: Callable[[Constant], int], callees: Mapping[Region, int]) -> None:
        self.instructions: list[Instruction] = []
        self.origins: list[str] = []
        self.operators: dict[Operator, int] = {}
        self.constants: list[Any] = []
        self.register_count = 0
        self._weight_of = weight_of
        self._callees = callees
        self._constant_indices: dict[Hashable, int] = {}
        self._registers: dict[Definition, int] = {}
        self._origin = ""

    def add(self, opcode: Opcode, x: int = 0, n: int = 0) -> int:
        self.instructions.append(Instruction(opcode, x, n))
        self.origins.append(self._origin)
        return len(self.instructions) - 1

    def store(self, definitions: Sequence[Definition]) -> None:
        first = self.register_count + 1
        for definition in definitions:
            self.register_count += 1
            self._registers[definition] = self.register_count
        if len(definitions) == 1:
            self.add(Opcode.STORE, first)
        elif definitions:
            self.add(Opcode.STOREN, first, len(definitions))

    def push_all(self, args: Iterable[Argument]) -> None:
        for arg in args:
            self._push(arg)

    def block(self, block: Block, push_results: Callable[[], None]) -> None:
        """Runs a block whose parameters are stored, and frees each tensor at its last use."""
        steps = self._steps(block.nodes)
        last_use = dict.fromkeys(block.params, 0)
        for index, nodes in enumerate(steps):
            for node in nodes:
                last_use.update({v: index for v in values_in(node.reads()) if v in last_use})
                last_use.update(dict.fromkeys(node.outputs, index))
        last_use.update({v: len(steps) for v in values_in(block.results) if v in last_use})
        dying: list[list[Value]] = [[] for _ in range(len(steps) + 1)]
        for value, index in last_use.items():
            dying[index].append(value)

        outer_origin = self._origin
        for nodes, values in zip(steps, dying, strict=False):
            start = len(self.instructions)
            self._origin = str(nodes[0].origin)
            region = nodes[0].region
            if region and region in self._callees:
                self._origin = ""
                self._call_region(region)
            else:
                self._node(nodes[0])
            self._free(values, start)
        self._origin = outer_origin
        start = len(self.instructions)
        push_results()
        self._free(dying[-1], start)

    def _steps(self, nodes: list[Node]) -> list[list[Node]]:
        steps: list[list[Node]] = []
        for region, run in groupby(nodes, lambda node: node.region):
            members = list(run)
            steps += [members] if region in self._callees else [[node] for node in members]
        return steps

    def _free(self, values: list[Value], start: int) -> None:
        """Turns each value's last LOAD since `start` into a MOVE, or else clears its register."""
        held = {self._registers.pop(value): None for value in values if value in self._registers}
        # Among jumps, a LOAD may run many times or not at all.
        has_jumps = any(opcode is Opcode.JMP for opcode, _, _ in self.instructions[start:])
        for position in () if has_jumps else reversed(range(start, len(self.instructions))):
            opcode, register, _ = self.instructions[position]
            if opcode is Opcode.LOAD and register in held:
                self.instructions[position] = Instruction(Opcode.MOVE, register)
                del held[register]
        for register in held:
            self.add(Opcode.DROPR, register)

    def _call_region(self, region: Region) -> None:
        self.push_all([*region.inputs, *(symbol.dim for symbol in region.symbols)])
        self.add(Opcode.CALL, self._callees[region])
        self.store([*region.outputs, *region.discovered])

    def _node(self, node: Node) -> None:
        if node.op == CALL and node.called_region in self._callees:
            self._call_region(node.called_region)
        elif node.op == CALL:
            for inner in node.callee:
                self._node(inner)
        elif node.op == IF:
            self._branch(node)
        elif node.op == LOOP:
            self._loop(node)
        elif is_in_place(node):
            self._call(node.op, node.args)
            self.add(Opcode.DROP)
        else:
            self._call(node.op, node.args, len(node.outputs))
            if node.epilogue:
                self.store(node.epilogue.params)
                self.block(node.epilogue, partial(self.push_all, node.epilogue.results))
            self.store(node.outputs)
        for symbol in node.binds:
            self._bind(symbol, node)

    def _bind(self, symbol: Symbol, node: Node) -> None:
        for output in node.outputs:
            if symbol.dim in output.shape:
                self._call("aten::size.int", [output, output.shape.index(symbol.dim)])
                break
        else:
            self._push(next(output for output in node.outputs if output.is_scalar))
        self.store([symbol])

    def _branch(self, node: Node) -> None:
        then, otherwise = node.blocks
        self._push_condition(node.args[0])
        skip_then = self.add(Opcode.JF)
        self.block(then, partial(self.push_all, then.results))
        skip_otherwise = self.add(Opcode.JMP)
        self._land(skip_then)
        self.block(otherwise, partial(self.push_all, otherwise.results))
        self._land(skip_otherwise)
        self.store(node.outputs)

    def _loop(self, node: Node) -> None:
        limit, condition, *carried = node.args
        (body,) = node.blocks
        (trip,) = body.symbols
        stacks = node.outputs[len(carried) :]
        for stack in stacks:
            self._call("aten::empty.memory_format", [list(stack.shape), stack.dtype, *[None] * 4])
            self.store([stack])

        def finish_trip() -> None:
            for stack, row in zip(stacks, body.results[1 + len(carried) :], strict=True):
                self._call("aten::select.int", [stack, 0, trip.dim])
                self.push_all([row, False])
                self._operator("aten::copy_", 3)
                self.add(Opcode.DROP)
            self._push_condition(body.results[0])
            self.push_all(body.results[1 : 1 + len(carried)])

        self.push_all([0, _NO_LIMIT if limit is None else limit])
        self._push_condition(condition)
        self.push_all(carried)
        top = self.add(Opcode.LOOP, n=len(carried) + 2)
        self.store([trip, *body.params])
        self.block(body, finish_trip)
        self.add(Opcode.JMP, top - len(self.instructions))
        self._land(top)
        self.store(node.outputs[: len(carried)])

    def _land(self, jump: int) -> None:
        """Points an earlier jump at the next instruction."""
        self.instructions[jump] = self.instructions[jump]._replace(x=len(self.instructions) - jump)

    def _call(self, op: str, args: Sequence[Argument], result_count: int = 1) -> None:
        self.push_all(args)
        self._operator(op, len(args), result_count)

    def _operator(self, op: str, argument_count: int, result_count: int = 1) -> None:
        row = Operator(op, argument_count, result_count)
        self.add(Opcode.OP, self.operators.setdefault(row, len(self.operators)))

    def _push_condition(self, condition: Argument) -> None:
        self._push(condition)
        if isinstance(condition, Value) and not condition.is_scalar:
            self._operator("aten::Bool.Tensor", 1)

    def _push(self, arg: Argument) -> None:
        if isinstance(arg, Constant):
            self._push_constant(WeightRef(self._weight_of(arg)))
        elif isinstance(arg, Value):
            self.add(Opcode.LOAD, self._registers[arg])
        elif isinstance(arg, Expr):
            self._push_size(to_size(arg))
        elif any(isinstance(leaf, Value | Expr) for leaf in flatten([arg])):
            self.push_all(arg)
            self.add(Opcode.LIST_CONSTRUCT, n=len(arg))
        else:
            self._push_constant(_as_literal(arg))

    def _push_size(self, size: Size) -> None:
        if isinstance(size, Formula):
            first, *rest = size.operands
            self._push_size(first)
            for operand in rest:
                self._push_size(operand)
                self._operator(_SIZE_OPERATORS[size.op], 2)
        elif isinstance(size, str):
            self.add(Opcode.LOAD, self._registers[Symbol(size)])
        else:
            self._push_constant(size)

    def _push_constant(self, constant: Any) -> None:
        # By spelling, because 1, 1.0 and True are equal, and so are the two zeros.
        index = self._constant_indices.setdefault(repr(constant), len(self.constants))
        if index == len(self.constants):
            self.constants.append(constant)
        self.add(Opcode.LOADC, index)
