"""Turns a block of nodes into a function for the stack machine."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from rushlight.compiler.ir.graph import (
    Argument,
    Block,
    Condition,
    Constant,
    Node,
    Region,
    Value,
    flatten,
    is_in_place,
    values_in,
)
from rushlight.compiler.ir.literals import literal_key
from rushlight.compiler.ir.operators import If, Loop
from rushlight.compiler.ir.symbolic import Expr, Symbol, to_size
from rushlight.format.bytecode import CORE_OPERATORS
from rushlight.format.dtypes import CODE_OF_DTYPE
from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import Function, Literal, Operator, WeightRef
from rushlight.format.sizes import Formula, Size
from rushlight.format.steps import SIZE_OPERATORS
from rushlight.format.terms import Constant as Stored

NO_LIMIT = 2**63 - 1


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
    counts = len(block.params) + len(block.symbols), len(block.results) + len(discovered)
    return code.finish(name, *counts)


def _as_literal(arg: Argument) -> Literal:
    assert not isinstance(arg, Value | Expr)
    if isinstance(arg, list | tuple):
        return tuple(map(_as_literal, arg))
    if isinstance(arg, np.dtype):
        return CODE_OF_DTYPE[arg]
    return arg.item() if isinstance(arg, np.generic) else arg


class Assembly:
    """A function in the making."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.registers: dict[Hashable, int] = {}
        self.origin = ""
        """Of the instructions that come next."""
        self._origins: list[str] = []
        self._operators: dict[Operator, int] = {}
        self._constants: list[Stored] = []
        self._constant_indices: dict[Hashable, int] = {}
        self._register_count = 0

    def finish(self, name: str, argument_count: int, result_count: int) -> Function:
        self.add(Opcode.RET)
        return Function(
            name,
            argument_count,
            result_count,
            self._register_count,
            tuple(self.instructions),
            tuple(self._operators),
            tuple(self._constants),
            origins=tuple(self._origins),
        )

    def add(self, opcode: Opcode, x: int = 0, n: int = 0) -> int:
        self.instructions.append(Instruction(opcode, x, n))
        self._origins.append(self.origin)
        return len(self.instructions) - 1

    def store(self, definitions: Sequence[Hashable]) -> None:
        first = self._register_count + 1
        for definition in definitions:
            self._register_count += 1
            self.registers[definition] = self._register_count
        if len(definitions) == 1:
            self.add(Opcode.STORE, first)
        elif definitions:
            self.add(Opcode.STOREN, first, len(definitions))

    def land(self, jump: int) -> None:
        """Points an earlier jump at the next instruction."""
        self.instructions[jump] = self.instructions[jump]._replace(x=len(self.instructions) - jump)

    def operator(self, row: Operator) -> None:
        self.add(Opcode.OP, self._operators.setdefault(row, len(self._operators)))

    def push_size(self, size: Size) -> None:
        if isinstance(size, Formula):
            first, *rest = size.operands
            self.push_size(first)
            for operand in rest:
                self.push_size(operand)
                self.operator(Operator(SIZE_OPERATORS[size.op], 2, 1))
        elif isinstance(size, str):
            self.add(Opcode.LOAD, self.registers[Symbol(size)])
        else:
            self.push_constant(size)

    def push_constant(self, constant: Stored) -> None:
        index = self._constant_indices.setdefault(literal_key(constant), len(self._constants))
        if index == len(self._constants):
            self._constants.append(constant)
        self.add(Opcode.LOADC, index)


class _FunctionBuilder(Assembly):
    def __init__(self, weight_of: Callable[[Constant], int], callees: Mapping[Region, int]) -> None:
        super().__init__()
        self._weight_of, self._callees = weight_of, callees

    def push_all(self, args: Iterable[Argument]) -> None:
        for arg in args:
            self._push(arg)

    def block(self, block: Block, push_results: Callable[[], None] | None = None) -> None:
        """Runs a block whose parameters are stored, and frees each tensor at its last use."""
        steps: list[list[Node]] = []
        for region, run in block.runs():
            steps += [run] if region in self._callees else [[node] for node in run]
        last_use = dict.fromkeys(block.params, 0)
        for index, nodes in enumerate(steps):
            for node in nodes:
                last_use.update({v: index for v in values_in(node.reads()) if v in last_use})
                last_use.update(dict.fromkeys(node.outputs, index))
        last_use.update({v: len(steps) for v in block.outputs if v in last_use})
        dying: list[list[Value]] = [[] for _ in range(len(steps) + 1)]
        for value, index in last_use.items():
            dying[index].append(value)

        outer_origin = self.origin
        for nodes, values in zip(steps, dying, strict=False):
            start = len(self.instructions)
            self.origin = str(nodes[0].origin)
            region = nodes[0].region
            if region and region in self._callees:
                self.origin = ""
                self._call_region(region)
            else:
                self._node(nodes[0])
            self._free(values, start)
        self.origin = outer_origin
        start = len(self.instructions)
        (push_results or partial(self.push_all, block.results))()
        self._free(dying[-1], start)

    def _free(self, values: list[Value], start: int) -> None:
        """Turns each value's last LOAD since `start` into a MOVE, or else clears its register."""
        held = {self.registers.pop(value): None for value in values if value in self.registers}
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
        if node.callee and node.called_region in self._callees:
            self._call_region(node.called_region)
        elif node.callee:
            for inner in node.callee:
                self._node(inner)
        elif branch := If.of(node):
            self._branch(branch, node.outputs)
        elif loop := Loop.of(node):
            self._loop(loop, node.outputs)
        elif is_in_place(node):
            self._call(node.op, node.args)
            self.add(Opcode.DROP)
        else:
            self._call(node.op, node.args, len(node.outputs))
            if node.epilogue:
                self.store(node.epilogue.params)
                self.block(node.epilogue)
            self.store(node.outputs)
        for symbol in node.binds:
            self._bind(symbol, node)

    def _bind(self, symbol: Symbol, node: Node) -> None:
        for output in node.outputs:
            if symbol.dim in output.shape:
                self._call(CORE_OPERATORS["size"].name, [output, output.shape.index(symbol.dim)])
                break
        else:
            self._push(next(output for output in node.outputs if output.is_scalar))
        self.store([symbol])

    def _branch(self, branch: If, outputs: list[Value]) -> None:
        self._push_condition(branch.condition)
        skip_then = self.add(Opcode.JF)
        self.block(branch.then)
        skip_otherwise = self.add(Opcode.JMP)
        self.land(skip_then)
        self.block(branch.otherwise)
        self.land(skip_otherwise)
        self.store(outputs)

    def _loop(self, loop: Loop, outputs: list[Value]) -> None:
        count = len(loop.initial)
        for stack in outputs[count:]:
            self._call(
                CORE_OPERATORS["new_stack"].name, [list(stack.shape), stack.dtype, *[None] * 4]
            )
            self.store([stack])

        def finish_trip() -> None:
            for stack, row in zip(outputs[count:], loop.rows, strict=True):
                self.push_all([stack, loop.trip.dim, row])
                self.operator(CORE_OPERATORS["set_row"])
            self._push_condition(loop.next_condition)
            self.push_all(loop.next_values)

        self.push_all([0, NO_LIMIT if loop.limit is None else loop.limit])
        self._push_condition(loop.condition)
        self.push_all(loop.initial)
        top = self.add(Opcode.LOOP, n=count + 2)
        self.store([loop.trip, *loop.body.params])
        self.block(loop.body, finish_trip)
        self.add(Opcode.JMP, top - len(self.instructions))
        self.land(top)
        self.store(outputs[:count])

    def _call(self, op: str, args: Sequence[Argument], result_count: int = 1) -> None:
        self.push_all(args)
        self.operator(Operator(op, len(args), result_count))

    def _push_condition(self, condition: Condition) -> None:
        self._push(condition)
        if isinstance(condition, Value) and not condition.is_scalar:
            self.operator(CORE_OPERATORS["truth"])

    def _push(self, arg: Argument) -> None:
        if isinstance(arg, Constant):
            self.push_constant(WeightRef(self._weight_of(arg)))
        elif isinstance(arg, Value):
            self.add(Opcode.LOAD, self.registers[arg])
        elif isinstance(arg, Expr):
            self.push_size(to_size(arg))
        elif isinstance(arg, list) and any(isinstance(x, Value | Expr) for x in flatten(arg)):
            self.push_all(arg)
            self.add(Opcode.LIST_CONSTRUCT, n=len(arg))
        else:
            self.push_constant(_as_literal(arg))
