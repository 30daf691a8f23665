"""Runs bytecode on the IR's values, so that each operator that it meets becomes a node."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rushlight.compiler.bytecode import NO_LIMIT
from rushlight.compiler.ir.builder import operands
from rushlight.compiler.ir.effects import TARGET_VIEWS
from rushlight.compiler.ir.graph import (
    CALL,
    Argument,
    Block,
    Condition,
    Constant,
    Node,
    Origin,
    Region,
    Value,
    is_in_place,
    map_leaves,
)
from rushlight.compiler.ir.operators import Convert, If, Loop, Select
from rushlight.compiler.ir.symbolic import Dim, Expr, Symbol, as_symbol, symbols_of
from rushlight.compiler.lifting.declared import (
    SIZE_OPERATIONS,
    CustomResults,
    comparisons_in,
    orders_of,
    value_of,
)
from rushlight.compiler.lifting.results import results_of
from rushlight.compiler.lifting.samples import Sample, typical
from rushlight.compiler.lifting.scope import ITEM, Scope, Unliftable
from rushlight.format.bytecode import CORE_OPERATORS, IMPLICIT_CALLS, implicit_operator, is_built_in
from rushlight.format.dtypes import BOOL, DTYPE_OF_CODE, FLOAT64, INT64
from rushlight.format.opcodes import Opcode
from rushlight.format.outline import OutlineNode
from rushlight.format.program import (
    Function,
    Method,
    Operator,
    ProgramFile,
    Signature,
    SymbolSpec,
    TensorSpec,
    WeightRef,
)
from rushlight.format.steps import SIZE_OPERATORS
from rushlight.reference.interpreter import Stack, pop
from rushlight.reference.ops import OPERATORS

_MOST_INLINED = 1 << 20
"""Calls. Each stood for one operator, unless someone nested them to waste our time."""
_ORIGIN = re.compile(r"(.*?) \((.*)\)", re.DOTALL)

_EVALUATED: dict[str, Callable[..., object]] = {
    **{name: SIZE_OPERATIONS[sign] for sign, name in SIZE_OPERATORS.items()},
    "aten::size.int": lambda x, dim: x.shape[dim],
    "aten::Bool.Tensor": lambda x: x,
    # Only upgraders ask these.
    "aten::__is__": lambda a, b: a is b,
    "aten::__not__": lambda a: not a,
    "aten::is_floating_point": lambda x: x.dtype.kind == "f",
}
"""The operators that leave no node, because types alone decide what they give."""


@dataclass
class Lifted:
    """A function from the block's parameters and symbols to its results and `discovered`."""

    block: Block
    discovered: list[Symbol] = field(default_factory=list)
    callees: dict[Region, int] = field(default_factory=dict)
    """The file's function for each region that a CALL node stands for."""


class Lifter:
    """For the functions that one method of a verified, current program reaches."""

    def __init__(
        self,
        program: ProgramFile,
        method: Method,
        constants: Mapping[int, Constant],
        samples: Sequence[Sample],
        outline: Sequence[OutlineNode] = (),
    ) -> None:
        self.program, self.method, self.constants = program, method, constants
        self.samples, self.custom_results = samples, CustomResults(outline)

    def lift(self, index: int) -> Lifted:
        """The method's own function, or a region's."""
        function = self.program.functions[index]
        signature = function.handle.signature if function.handle else self._with_states()
        try:
            return _Lifting(self, function, signature).lifted()
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The verifier knows no types.
            raise Unliftable(f"an operator is given what it does not take ({error!r})") from error

    def _with_states(self) -> Signature:
        signature, states = self.method.signature, self.program.states
        leading = (
            TensorSpec(state.name, state.dtype, state.shape, is_on_device=state.is_on_device)
            for state in map(states.__getitem__, self.method.states)
        )
        return replace(signature, inputs=(*leading, *signature.inputs))


class _Frame(NamedTuple):
    function: Function
    stack: Stack
    registers: dict[int, Any]

    def with_stack(self, stack: Stack) -> "_Frame":
        return _Frame(self.function, stack, dict(self.registers))


class _Lifting:
    """On its stack a tensor is a Value, an int is a Dim, and all else is what it will be."""

    def __init__(self, lifter: Lifter, function: Function, signature: Signature) -> None:
        self._lifter, self._function, self._signature = lifter, function, signature
        self._symbols = [_symbol(spec, typical(lifter.samples)) for spec in signature.symbols]
        self._sizes: dict[str, Dim] = {symbol.name: symbol.dim for symbol in self._symbols}
        self._scope = Scope(lifter.samples, {*self._sizes, *signature.discovered})
        for comparison in comparisons_in(lifter.method.guards, self._sizes):
            self._scope.learn(*comparison)
        self._callees: dict[Region, int] = {}
        self._items: dict[Dim, Value] = {}
        self._inlined = 0

    def lifted(self) -> Lifted:
        signature, scope = self._signature, self._scope
        params = [value_of(spec, self._sizes) for spec in signature.inputs]
        returned = self._inline(self._function, [*params, *self._sizes.values()])
        discovered: list[Symbol] = []
        for size in returned[len(signature.outputs) :]:
            symbol = as_symbol(size)
            is_free = symbol not in (*self._symbols, *discovered)
            discovered.append(symbol if symbol and is_free else scope.renamed(size))
        names = zip(signature.discovered, discovered, strict=True)
        sizes = self._sizes | {name: symbol.dim for name, symbol in names}
        pairs = zip(returned, signature.outputs, strict=False)
        results = [self._as_declared(result, value_of(spec, sizes)) for result, spec in pairs]
        block = Block(params, self._symbols, scope.nodes, [*results])
        return Lifted(block, discovered, self._callees)

    def _as_declared(self, result: Value | Dim, declared: Value) -> Value:
        value = result if isinstance(result, Value) else self._as_value(result)
        if (value.dtype, value.is_scalar) != (declared.dtype, declared.is_scalar):
            raise Unliftable(f"a value of {value.dtype} stands for one of {declared.dtype}")
        fitted = self._scope.fit(value, declared.shape)
        fitted.is_on_device = declared.is_on_device
        return fitted

    def _as_value(self, size: Dim) -> Value:
        return self._items.get(size) or self._scope.item(self._scope.tensor(size, INT64)).output

    def _inline(self, function: Function, arguments: Stack) -> Stack:
        self._inlined += 1
        if self._inlined > _MOST_INLINED:
            raise Unliftable("its calls are nested without measure")
        frame = _Frame(function, arguments, {})
        self._run(frame, 0, len(function.instructions))
        return frame.stack

    def _run(self, frame: _Frame, position: int, stop: int) -> None:
        function, stack, registers = frame
        while position < stop:
            opcode, x, n = instruction = function.instructions[position]
            if function.origins:
                self._scope.origin = _origin(function.origins[position])
            following = position + 1
            match opcode:
                case Opcode.LOAD | Opcode.MOVE:
                    stack.append(registers[x])
                case Opcode.STORE | Opcode.STOREN:
                    registers.update(enumerate(pop(stack, 1 if opcode == Opcode.STORE else n), x))
                case Opcode.LOADC:
                    stack.append(self._constant(function.constants[x]))
                case Opcode.DROP:
                    stack.pop()
                case Opcode.LIST_CONSTRUCT:
                    stack.append(pop(stack, n))
                case Opcode.LIST_UNPACK:
                    stack += stack.pop()
                case Opcode.OP:
                    self._operator(function.operators[x], stack)
                case Opcode.CALL:
                    self._call(x, stack)
                case Opcode.ISINSTANCE:
                    names = [kind.name for kind in function.types[x : x + n]]
                    stack.append(_type_name(stack.pop()) in names)
                case Opcode.JMP:
                    following = position + x
                case Opcode.JF if isinstance(stack[-1], Value):
                    following = self._branch(frame, position)
                case Opcode.JF:
                    following = position + (1 if stack.pop() else x)
                case Opcode.LOOP:
                    following = self._loop(frame, position)
                case Opcode.RET:
                    _require_structure(stop == len(function.instructions))
                    return
                case _ if opcode in IMPLICIT_CALLS:
                    self._operator(implicit_operator(function, instruction), stack)
            _require_structure(position < following <= stop)
            position = following

    def _constant(self, constant: object) -> object:
        if isinstance(constant, tuple):
            return list(map(self._constant, constant))
        if isinstance(constant, WeightRef):
            return self._lifter.constants[constant.index]
        return constant

    def _operator(self, row: Operator, stack: Stack) -> None:
        op, args = row.name, pop(stack, row.argument_count)
        results: Sequence[object]
        if op in _EVALUATED:
            results = [_EVALUATED[op](*args)]
        elif row == CORE_OPERATORS["set_row"]:  # as format 1 spells it
            place = self._node(Select.op, [args[0], 0, args[1]]).output
            self._node("aten::copy_", [place, args[2], False])
            results = []
        elif op == ITEM:
            results = [self._item(*args)]
        elif op == "aten::Float.Scalar":
            results = [self._float(*args)]
        elif is_built_in(op):
            node = self._node(op, _completed(op, args))
            results = args[:1] if is_in_place(node) else node.outputs
        else:
            outputs = self._custom_results(op) if row.result_count else []
            results = self._scope.add(op, args, outputs, binds=self._scope.take_unbound()).outputs
        if len(results) != row.result_count:
            raise Unliftable(f"{op} gives {len(results)} results, and not {row.result_count}")
        stack += results

    def _node(self, op: str, args: list[Argument]) -> Node:
        scope = self._scope
        outputs = results_of(scope, op, args)
        fitted = map_leaves(args, lambda x: scope.broadcastable(x) if isinstance(x, Value) else x)
        node = scope.add(op, fitted, outputs, binds=scope.take_unbound())
        if is_in_place(node):
            node.args[0] = args[0]
            _join_to_its_views(scope, node)
        return node

    def _custom_results(self, op: str) -> list[Value]:
        if self._function.handle:  # a C operator, which is all that its region does
            return [value_of(spec, self._sizes) for spec in self._signature.outputs]
        return self._lifter.custom_results.take(self._scope, op, self._sizes)

    def _item(self, x: Value) -> Value | Dim:
        if x.dtype.kind not in "iu":
            dtype = FLOAT64 if x.dtype.kind == "f" else x.dtype
            return self._scope.add(ITEM, [x], [Value(dtype, (), is_scalar=True)]).output
        node = self._scope.item(x)
        self._items[node.binds[0].dim] = node.output
        return node.binds[0].dim

    def _float(self, number: Value | Dim | float) -> Argument:
        if isinstance(number, Value | Expr):
            return self._item(self._scope.tensor(number, FLOAT64))
        return float(number)

    def _call(self, index: int, stack: Stack) -> None:
        """A function with no handle is an upgrader. A region stays a call."""
        scope, callee = self._scope, self._lifter.program.functions[index]
        arguments = pop(stack, callee.argument_count)
        if callee.handle is None:
            stack += self._inline(callee, arguments)
            return
        signature, count = callee.handle.signature, len(callee.handle.signature.inputs)
        region = Region(callee.handle.backend, callee.handle.kernel.method, is_final=True)
        self._callees[region] = index
        region.inputs = [
            x if isinstance(x, Value) else self._as_value(x) for x in arguments[:count]
        ]
        region.symbols = list(map(scope.named, arguments[count:]))
        region.discovered = [self._found(name, signature) for name in signature.discovered]
        names = (*(spec.name for spec in signature.symbols), *signature.discovered)
        found = [symbol.dim for symbol in region.discovered]
        sizes = dict(zip(names, (*arguments[count:], *found), strict=True))
        region.outputs = [value_of(spec, sizes) for spec in signature.outputs]
        region.orders = orders_of(region, signature)
        args: list[Argument] = [*region.inputs, *(symbol.dim for symbol in region.symbols)]
        node = scope.add(CALL, args, region.outputs, binds=region.discovered)
        if self._function.handle:
            node.callee = [replace(n, region=region) for n in self._lifter.lift(index).block.nodes]
        else:
            node.region = region
        stack += [*region.outputs, *found]

    def _found(self, name: str, signature: Signature) -> Symbol:
        is_extent = any(name in spec.shape for spec in signature.outputs)
        return self._scope.symbol("count", 0 if is_extent else None)

    def _block(self, frame: _Frame, start: int, stop: int) -> Scope:
        outer, items = self._scope, dict(self._items)
        inner = self._scope = outer.nested()
        self._run(frame, start, stop)
        self._scope, self._items = outer, items
        return inner

    def _condition(self, scope: Scope, holds: Condition) -> Condition:
        if isinstance(holds, Value) and holds.dtype != BOOL:
            return scope.emit(Convert.op, Convert(holds, BOOL).args, BOOL, holds.shape)
        return holds

    def _branch(self, frame: _Frame, top: int) -> int:
        """JF over one arm, which ends in a JMP over the other. Gives the position after both."""
        scope, code = self._scope, frame.function.instructions
        middle = top + code[top].x
        _require_structure(middle > top + 1 and code[middle - 1].opcode == Opcode.JMP)
        end = middle - 1 + code[middle - 1].x
        condition = self._condition(scope, frame.stack.pop())
        first, second = frame.with_stack([]), frame.with_stack([])
        arms = self._block(first, top + 1, middle - 1), self._block(second, middle, end)
        inner = {symbol for arm in arms for node in arm.nodes for symbol in node.binds}
        outputs = []
        for a, b in zip(first.stack, second.stack, strict=True):
            shape = [
                size if size == other and inner.isdisjoint(symbols_of(size)) else scope.discover()
                for size, other in zip(a.shape, b.shape, strict=True)
            ]
            outputs.append(Value(a.dtype, tuple(shape)))
        blocks = [
            Block(nodes=arm.nodes, results=each.stack)
            for arm, each in zip(arms, (first, second), strict=True)
        ]
        scope.add(If.op, [condition], outputs, blocks, scope.take_unbound())
        frame.stack.extend(outputs)
        return end

    def _loop(self, frame: _Frame, top: int) -> int:
        """LOOP, a body, and a JMP back. Gives the position after that."""
        scope, code = self._scope, frame.function.instructions
        end = top + code[top].x
        start, limit, condition, *initial = pop(frame.stack, code[top].n + 1)
        _require_structure(start == 0 and code[end - 1][:2] == (Opcode.JMP, top + 1 - end))
        condition, limit = self._condition(scope, condition), None if limit == NO_LIMIT else limit
        trip = scope.symbol("trip", 0, None if limit is None else limit - 1)
        params = [Value(x.dtype, x.shape, "carried") for x in initial]
        inside = frame.with_stack([trip.dim, *params])
        body = self._block(inside, top + 1, end - 1)
        goes_on, *following = inside.stack
        stacks, rows = _unstack(scope, body, trip)
        wanted = [*(x.shape for x in params), *(x.shape[1:] for x in stacks)]
        results = [body.fit(x, shape) for x, shape in zip((*following, *rows), wanted, strict=True)]
        block = Block(params, [trip], body.nodes, [self._condition(body, goes_on), *results])
        last = [Value(x.dtype, x.shape) for x in initial]
        scope.add(Loop.op, Loop(limit, condition, initial, block).args, [*last, *stacks], [block])
        frame.stack.extend(last)
        return end


def _join_to_its_views(scope: Scope, write: Node) -> None:
    """Our own checks may have come between a write and the views that lead to its target."""
    joined = [write]
    while (view := scope.makers.get(joined[0].operand)) and view.op in TARGET_VIEWS:
        joined.insert(0, view)
    scope.nodes = [*(node for node in scope.nodes if node not in joined), *joined]


def _unstack(around: Scope, body: Scope, trip: Symbol) -> tuple[list[Value], list[Value]]:
    """A loop's stacks and their rows. Takes out the nodes that made and filled the stacks."""
    writes = list(filter(is_in_place, body.nodes))
    makers = body.makers
    stacks, rows = [], []
    for write in writes:
        place = Select.of(makers.get(write.operand))
        if not (place and write.op == "aten::copy_" and place.args[1:] == [0, trip.dim]):
            raise Unliftable("a loop writes in place")
        _require_structure(makers[place.x].op == "aten::empty.memory_format")
        around.nodes.remove(makers[place.x])
        body.nodes.remove(makers[write.operand])
        body.nodes.remove(write)
        stacks.append(place.x)
        rows.append(operands(write)[1])
    return stacks, rows


def _require_structure(holds: bool) -> None:
    if not holds:
        raise Unliftable("its jumps form neither a branch nor a loop")


def _symbol(spec: SymbolSpec, example: Sample) -> Symbol:
    usual = max(2, spec.low or 0)
    hint = example.get(spec.name, usual if spec.high is None else min(usual, spec.high))
    return Symbol(spec.name, spec.low, spec.high, hint)


def _origin(text: str) -> Origin:
    if parts := _ORIGIN.fullmatch(text):
        return Origin(*parts.groups())
    return Origin(source=text) if ":" in text else Origin(text)


def _type_name(number: object) -> str:
    if isinstance(number, Value):
        number = np.ones((), number.dtype).item()
    return type(number).__name__


@cache
def _parameters(op: str) -> list[inspect.Parameter]:
    if op not in OPERATORS:
        raise Unliftable(f"this release lacks the operator {op}")
    every = inspect.signature(OPERATORS[op]).parameters.values()
    return [each for each in every if each.kind is not each.VAR_POSITIONAL]


def _completed(op: str, args: Stack) -> list[Argument]:
    """With any defaults spelled out, and a dtype in place of its code."""
    parameters = _parameters(op)
    defaults = (each.default for each in parameters[len(args) :])
    args = [*args, *(list(x) if isinstance(x, tuple) else x for x in defaults)]
    for position, parameter in enumerate(parameters):
        if parameter.name == "dtype" and args[position] is not None:
            args[position] = DTYPE_OF_CODE[args[position]]
    return args
