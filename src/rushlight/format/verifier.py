"""Checks that a program is well formed, so that nothing later has to distrust it."""

import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from graphlib import CycleError, TopologicalSorter

from rushlight.errors import FileError
from rushlight.format.bytecode import IMPLICIT_CALLS, callees, implicit_operator
from rushlight.format.container import Malformed, newer_than_release
from rushlight.format.deferred import Deferred
from rushlight.format.dtypes import BOOL, CODE_OF_DTYPE
from rushlight.format.opcodes import JUMPS, Instruction, Opcode
from rushlight.format.program import (
    ATEN_OPERATOR_VERSION,
    OWN_OPERATOR_VERSION,
    Function,
    Handle,
    Method,
    ProgramFile,
    Signature,
    StateSpec,
    Tree,
    TreeKind,
    Weight,
    WeightRef,
)
from rushlight.format.sizes import Size, symbols_in
from rushlight.format.steps import PORTABLE, counts_of
from rushlight.format.terms import MAX_RANK, TermWriter

MAX_CALL_DEPTH = 100
MAX_COUNT = 1 << 20
"""Of a function's registers, of the values that one instruction moves, and of memory blocks."""
MAX_FLOW_WORDS = 1 << 22
"""Of the sets of registers, in words of 64 bits, that are kept for the targets of jumps."""


def verify(program: ProgramFile) -> None:
    verify_code(program)
    place = "the program"
    try:
        _check_tables(program)
        for state in program.states:
            place = f"state {state.name!r}"
            _check_state(state, program.weights)
        for method in program.methods:
            place = f"method {method.name!r}"
            _check_method(method, program)
    except Malformed as problem:
        raise _malformed(program, place, problem) from None


def verify_code(program: ProgramFile) -> None:
    """Checks all that the interpreter relies on: versions, weights and functions."""
    for what, found, supported in (
        ("ATen operator", program.aten_operator_version, ATEN_OPERATOR_VERSION),
        ("Rushlight operator", program.own_operator_version, OWN_OPERATOR_VERSION),
    ):
        if found > supported:
            label = f"The model {program.name!r}"
            raise FileError(newer_than_release(label, what, found, supported))
    place = "the program"
    try:
        oldest = min(program.aten_operator_version, program.own_operator_version)
        _require(oldest >= 0, "an operator version is negative")
        for weight in program.weights:
            place = f"weight {weight.name!r}"
            _check_weight(weight)
        for function in program.functions:
            place = f"function {function.name!r}"
            _check_function(function, program)
        place = "the program"
        _check_call_graph(program.functions)
    except Malformed as problem:
        raise _malformed(program, place, problem) from None


def is_well_formed(function: Function) -> bool:
    """For a function that calls no other."""
    try:
        _check_function(function, ProgramFile("", "", (), ()))
    except Malformed:
        return False
    return True


def stack_effect(
    function: Function, functions: Sequence[Function], instruction: Instruction
) -> tuple[int, int]:
    """How many values an instruction of a verified function pops, and how many it pushes."""
    return _effect(function, functions, *instruction, filled=-1)[:2]


def _malformed(program: ProgramFile, place: str, problem: Malformed) -> FileError:
    return FileError(
        f"The model {program.name!r} is malformed: in {place}, {problem}. Copy or compile it again."
    )


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise Malformed(problem)


def _check_index(index: int, table: Sized, what: str) -> None:
    if not 0 <= index < len(table):
        raise Malformed(f"{what} {index} does not exist")


def _check_distinct(items: Sequence[object], what: str) -> None:
    _require(len(set(items)) == len(items), f"{what} is listed twice")


def _check_sizes(sizes: Iterable[Size], known: set[str]) -> None:
    for size in sizes:
        if unknown := symbols_in(size) - known:
            raise Malformed(f"a size uses the undeclared symbol {min(unknown)!r}")


def _check_tables(program: ProgramFile) -> None:
    _require(program.methods, "there are no methods")
    _check_distinct([method.name for method in program.methods], "a method")
    if program.write_flag is not None:
        _check_index(program.write_flag, program.states, "the write flag's state")
        flag = program.states[program.write_flag]
        _require(flag.dtype == BOOL and set(flag.shape) <= {1}, "the write flag is not one bool")


def _check_weight(weight: Weight) -> None:
    shape, layout, stored = weight.shape, weight.layout, weight.stored
    if layout is not None:
        fits = len(shape) >= 2 and layout.groups >= 1 and shape[0] % layout.groups == 0
        _require(fits, "the layout does not fit the shape")
        shape = layout.stored_shape(shape)
    if isinstance(stored, Deferred):
        _require(stored.size == math.prod(shape), f"the data does not fill the shape {shape}")
    else:
        _require(stored.shape == shape, f"the data has shape {stored.shape}, not {shape}")
        _require(stored.flags.c_contiguous, "the data is not contiguous")
    _require(stored.dtype in CODE_OF_DTYPE, "the element type is unknown")


def _check_state(state: StateSpec, weights: Sequence[Weight]) -> None:
    _require(len(state.shape) <= MAX_RANK and min(state.shape, default=0) >= 0, "the shape is bad")
    if state.initial is not None:
        _check_index(state.initial, weights, "weight")
        initial = weights[state.initial]
        fits = (initial.shape, initial.stored.dtype) == (state.shape, state.dtype)
        problem = "the first value has another shape, layout or element type"
        _require(fits and initial.layout is None, problem)


def _check_signature(signature: Signature, function: Function, state_count: int = 0) -> set[str]:
    """Returns the symbols that are known before a call."""
    given = [symbol.name for symbol in signature.symbols]
    _check_distinct([*given, *signature.discovered], "a symbol")
    for specs, known in (
        (signature.inputs, {*given}),
        (signature.outputs, {*given, *signature.discovered}),
    ):
        for spec in specs:
            _require(len(spec.shape) <= MAX_RANK, f"{spec.name!r} has too many dimensions")
            _require(not (spec.is_scalar and spec.shape), f"the scalar {spec.name!r} has a shape")
            is_order = sorted(spec.order) in ([], list(range(len(spec.shape))))
            _require(is_order, f"the order of {spec.name!r} does not list its dimensions")
            _check_sizes(spec.shape, known)
    takes = state_count + len(signature.inputs) + len(given)
    returns = len(signature.outputs) + len(signature.discovered)
    _require(
        (takes, returns) == (function.argument_count, function.result_count),
        f"the signature takes {takes} values and returns {returns}, but its function "
        f"takes {function.argument_count} and returns {function.result_count}",
    )
    return set(given)


def _check_handle(handle: Handle, function: Function, program: ProgramFile) -> None:
    given = _check_signature(handle.signature, function)
    for index in handle.parameters:
        _check_index(index, program.weights, "weight")
    called = set(callees(function))
    for index in handle.objects:
        is_region = index in called and program.functions[index].handle is not None
        _require(is_region, "an object is not a region that the function calls")
    _require(1 <= handle.memory.block_count <= MAX_COUNT, "the count of memory blocks is bad")
    _check_sizes([handle.memory.arena_bytes], given)
    _require(handle.steps is not None or handle.backend != PORTABLE, "it has no steps")
    if handle.steps is not None:
        _check_index(handle.steps, program.functions, "function")
        steps = program.functions[handle.steps]
        fits = (steps.argument_count, steps.result_count) == counts_of(handle.signature)
        _require(fits, "its steps do not fit its signature")


def _check_method(method: Method, program: ProgramFile) -> None:
    _check_index(method.function, program.functions, "function")
    _check_distinct(method.states, "a state")
    for index in method.states:
        _check_index(index, program.states, "state")
    signature = method.signature
    given = _check_signature(signature, program.functions[method.function], len(method.states))
    _check_sizes(method.guards, given)

    arguments = method.arguments
    is_by_name = arguments.kind == TreeKind.DICT and all(type(k) is str for k in arguments.keys)
    _require(is_by_name, "the arguments are not listed by name")
    inputs = sorted(_checked_tensor_leaves(arguments, given))
    _require(inputs == list(range(len(signature.inputs))), "arguments and inputs do not pair up")
    for index in _checked_tensor_leaves(method.result, given | set(signature.discovered)):
        _check_index(index, signature.outputs, "output")


def _checked_tensor_leaves(tree: Tree, known: set[str]) -> Iterator[int]:
    if tree.kind in (TreeKind.DICT, TreeKind.NAMED_TUPLE):
        _require(len(tree.keys) == len(tree.children), "keys and values do not pair up")
        _check_distinct(TermWriter().add_all(tree.keys), "a key")
    if tree.kind == TreeKind.NAMED_TUPLE:
        names = (tree.value, *tree.keys)
        _require(all(type(name) is str for name in names), "a named tuple's names are not text")
    if tree.kind in (TreeKind.TENSOR, TreeKind.SIZE, TreeKind.CONSTANT):
        _require(not tree.children, "a leaf has children")
    if tree.kind == TreeKind.TENSOR:
        yield tree.index
    _check_sizes([tree.size], known)
    for child in tree.children:
        yield from _checked_tensor_leaves(child, known)


def _check_call_graph(functions: Sequence[Function]) -> None:
    graph = {index: callees(function) for index, function in enumerate(functions)}
    depths: dict[int, int] = {}
    try:
        for index in TopologicalSorter(graph).static_order():
            depths[index] = 1 + max((depths[callee] for callee in graph[index]), default=0)
    except CycleError:
        raise Malformed("functions call each other recursively") from None
    _require(max(depths.values(), default=0) <= MAX_CALL_DEPTH, "calls nest too deeply")


def _check_function(function: Function, program: ProgramFile) -> None:
    counts = [function.register_count, function.argument_count, function.result_count]
    for operator in function.operators:
        counts += [operator.argument_count, operator.result_count]
    _require(min(counts) >= 0 and max(counts) <= MAX_COUNT, "a count is out of range")
    _require(len(function.origins) in (0, len(function.instructions)), "origins are missing")
    for constant in function.constants:
        if isinstance(constant, WeightRef):
            _check_index(constant.index, program.weights, "weight")
    # Loading follows these references even in code that cannot be reached.
    tables: dict[Opcode, tuple[Sized, str]] = {
        Opcode.OP: (function.operators, "operator"),
        Opcode.OPN: (function.operators, "operator"),
        Opcode.LOADC: (function.constants, "constant"),
        Opcode.INTERFACE_CALL: (function.constants, "constant"),
        Opcode.CALL: (program.functions, "function"),
        Opcode.CREATE_OBJECT: (function.types, "type"),
        Opcode.NAMED_TUPLE_CONSTRUCT: (function.types, "type"),
    }
    interface_call = Opcode.INTERFACE_CALL
    for opcode, x, _ in function.instructions:
        if opcode in tables:
            _check_index(x, *tables[opcode])
            if opcode == interface_call:
                _require(type(function.constants[x]) is str, "a method's name is not text")
    if function.handle is not None:
        _check_handle(function.handle, function, program)
    _check_bytecode(function, program.functions)


def _check_bytecode(function: Function, functions: Sequence[Function]) -> None:
    """Follows every path, knowing the stack's depth and which registers are sure to be set."""
    code = function.instructions
    joins = {position + x for position, (opcode, x, _) in enumerate(code) if opcode in JUMPS}
    words = sum(0 <= join < len(code) for join in joins) * (function.register_count // 64 + 1)
    _require(words <= MAX_FLOW_WORDS, "its jumps are too intricate")
    seen: dict[int, tuple[int, int]] = {}
    pending = [(0, function.argument_count, 0)]
    while pending:
        position, depth, filled = pending.pop()
        while True:
            _check_index(position, code, "instruction")
            if position in joins:
                if position in seen:
                    earlier_depth, earlier_filled = seen[position]
                    _require(depth == earlier_depth, f"paths reach {position} at different depths")
                    filled &= earlier_filled
                    if filled == earlier_filled:
                        break
                seen[position] = depth, filled
            opcode, x, n = code[position]
            try:
                pops, pushes, filled = _effect(function, functions, opcode, x, n, filled)
                _require(0 <= pops <= depth, "it pops more than the stack holds")
                depth += pushes - pops
                if opcode == Opcode.RET:
                    _require(depth == 0, "it leaves more than the results on the stack")
                    break
            except Malformed as problem:
                raise Malformed(f"at instruction {position} ({opcode.name}), {problem}") from None
            if opcode in JUMPS:
                # A loop that ends drops its count, limit and condition.
                pending.append((position + x, depth - 3 * (opcode == Opcode.LOOP), filled))
                if opcode == Opcode.JMP:
                    break
            position += 1


def _effect(
    function: Function, functions: Sequence[Function], opcode: Opcode, x: int, n: int, filled: int
) -> tuple[int, int, int]:
    """How many values an instruction pops and pushes, and the mask of registers set after it."""
    match opcode:
        case Opcode.LOADC:
            return 0, 1, filled
        case Opcode.OP:
            return function.operators[x].argument_count, function.operators[x].result_count, filled
        case Opcode.LOAD | Opcode.MOVE:
            mask = _register_mask(function, x, 1)
            _require(filled & mask, "it reads a register that may be empty")
            return 0, 1, filled ^ mask if opcode == Opcode.MOVE else filled
        case Opcode.STORE | Opcode.STOREN:
            count = 1 if opcode == Opcode.STORE else n
            return count, 0, filled | _register_mask(function, x, count)
        case Opcode.DROPR:
            return 0, 0, filled & ~_register_mask(function, x, 1)
        case Opcode.DROP | Opcode.JF:
            return 1, 0, filled
        case Opcode.JMP:
            return 0, 0, filled
        case Opcode.LOOP:
            _require(n >= 2, "it has no count and condition")
            return n + 1, n + 1, filled
        case Opcode.CALL:
            return functions[x].argument_count, functions[x].result_count, filled
        case Opcode.RET:
            return function.result_count, 0, filled
        case Opcode.LIST_CONSTRUCT:
            return n, 1, filled
        case Opcode.LIST_UNPACK:
            _require(0 <= x <= MAX_COUNT, "the list's length is out of range")
            return 1, x, filled
    return *_mobile_effect(function, Instruction(opcode, x, n)), filled


def _mobile_effect(function: Function, instruction: Instruction) -> tuple[int, int]:
    """How many values it pops and pushes. PyTorch emits balanced code even after a raise."""
    opcode, x, n = instruction
    if opcode in IMPLICIT_CALLS:
        _require(opcode != Opcode.FORMAT or x >= 1, "it has no text to format")
        row = implicit_operator(function, instruction)
        return row.argument_count, row.result_count
    _require(0 <= x <= MAX_COUNT and 0 <= n <= MAX_COUNT, "an operand is out of range")
    match opcode:
        case Opcode.INTERFACE_CALL:
            _require(n >= 1, "it has no object")
            return n, 1
        case Opcode.SET_ATTR:
            return 2, 0
        case Opcode.CREATE_OBJECT:
            return 0, 1
        case Opcode.ISINSTANCE:
            _require(x + n <= len(function.types), "it names a type that does not exist")
        case Opcode.TUPLE_CONSTRUCT:
            return x, 1
        case Opcode.NAMED_TUPLE_CONSTRUCT:
            _require(len(function.types[x].fields) in (0, n), "values and fields do not pair up")
            return n, 1
        case Opcode.DICT_CONSTRUCT:
            _require(n % 2 == 0, "keys and values do not pair up")
            return n, 1
    return 1, 1  # GET_ATTR, ISINSTANCE and TUPLE_SLICE


def _register_mask(function: Function, first: int, count: int) -> int:
    if first < 1 or count < 0 or first + count - 1 > function.register_count:
        raise Malformed("it names a register that does not exist")
    return ((1 << count) - 1) << first
