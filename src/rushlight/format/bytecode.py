"""What a function's instructions refer to: operators, and other functions."""

from collections.abc import Callable, Iterable, Sequence

from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import Function, Operator, ProgramFile
from rushlight.format.steps import SIZE_OPERATORS

BUILT_IN_NAMESPACES = ("aten", "prim", "prims", "rushlight")

CORE_OPERATORS = {
    "size": Operator("aten::size.int", 2, 1),
    "truth": Operator("aten::Bool.Tensor", 1, 1),
    "new_stack": Operator("aten::empty.memory_format", 6, 1),
    "set_row": Operator("rushlight::set_row", 3, 0),
    "upload": Operator("rushlight::upload", 1, 1),
    "download": Operator("rushlight::download", 1, 1),
}
"""With the arithmetic on sizes, all that bytecode needs in order to join regions."""

PRIMITIVES = {
    Opcode.TUPLE_INDEX: Operator("prim::TupleIndex", 2, 1),
    Opcode.DICT_INDEX: Operator("aten::__getitem__.Dict_str", 2, 1),
    Opcode.RAISE_EXCEPTION: Operator("prim::RaiseException", 2, 0),
    Opcode.WARN: Operator("aten::warn", 2, 0),
    Opcode.UNCHECKED_CAST: Operator("prim::unchecked_cast", 1, 1),
    Opcode.UN_INITIALIZED: Operator("prim::Uninitialized", 0, 1),
    Opcode.IS: Operator("aten::__is__", 2, 1),
    Opcode.ISNOT: Operator("aten::__isnot__", 2, 1),
    Opcode.NOT: Operator("aten::__not__", 1, 1),
    Opcode.DEVICE: Operator("prim::device", 1, 1),
    Opcode.DTYPE: Operator("prim::dtype", 1, 1),
    Opcode.DIM: Operator("aten::dim", 1, 1),
    Opcode.TO_LIST: Operator("prim::tolist", 3, 1),
    Opcode.NUM_TO_TENSOR: Operator("prim::NumToTensor.Scalar", 1, 1),
    Opcode.IS_CUDA: Operator("prim::is_cuda", 1, 1),
}
"""Older bytecode calls these as operators, so one implementation serves both spellings."""

IMPLICIT_CALLS = frozenset({*PRIMITIVES, Opcode.OPN, Opcode.FORMAT})
"""The instructions other than OP that run an operator."""


def is_built_in(name: str) -> bool:
    return name.partition("::")[0] in BUILT_IN_NAMESPACES


def implicit_operator(function: Function, instruction: Instruction) -> Operator:
    """The row that an OP would need in order to do what one of IMPLICIT_CALLS does."""
    opcode, x, n = instruction
    if opcode == Opcode.OPN:
        return Operator(function.operators[x].name, n, function.operators[x].result_count)
    return Operator("aten::format", x, 1) if opcode == Opcode.FORMAT else PRIMITIVES[opcode]


def operator_names(function: Function) -> set[str]:
    implicit = (each for each in function.instructions if each.opcode in IMPLICIT_CALLS)
    rows = (*function.operators, *(implicit_operator(function, each) for each in implicit))
    return {row.name for row in rows}


def numpy_operators(program: ProgramFile) -> list[str]:
    """Those that the methods need, and that the core lacks."""

    def has_steps(index: int) -> bool:
        handle = program.functions[index].handle
        return handle is not None and handle.steps is not None

    reached = interpreted_functions(program, (x.function for x in program.methods), has_steps)
    names = {name for index in reached for name in operator_names(program.functions[index])}
    own = {*SIZE_OPERATORS.values(), *(row.name for row in CORE_OPERATORS.values())}
    return sorted(filter(is_built_in, names - own))


def callees(function: Function) -> list[int]:
    call = Opcode.CALL
    return [x for opcode, x, _ in function.instructions if opcode == call]


def interface_callees(function: Function, functions: Sequence[Function]) -> list[int]:
    """Every method that has a name which the function calls on some object."""
    call = Opcode.INTERFACE_CALL
    names = {function.constants[x] for opcode, x, _ in function.instructions if opcode == call}
    if not names:
        return []
    return [i for i, each in enumerate(functions) if each.name.rpartition(".")[2] in names]


def interpreted_functions(
    program: ProgramFile, roots: Iterable[int], is_bound: Callable[[int], bool]
) -> list[int]:
    """The functions whose bytecode may run. Asks once about each function that it reaches."""
    interpreted = []
    reached = list(dict.fromkeys(roots))
    seen = set(reached)
    for index in reached:
        function = program.functions[index]
        if is_bound(index) and function.handle is not None:
            called: Iterable[int] = function.handle.objects
        else:
            interpreted.append(index)
            called = callees(function) + interface_callees(function, program.functions)
        new = sorted(set(called) - seen)
        seen.update(new)
        reached += new
    return interpreted
