"""Programs assembled by hand, so that the runtime is tested without the compiler."""

import numpy as np

from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import (
    Function,
    Method,
    Operator,
    ProgramFile,
    Signature,
    SymbolSpec,
    TensorSpec,
    Tree,
    TreeKind,
)
from rushlight.format.writer import to_bytes
from rushlight.loading import load

ADD = ("OP", "aten::add.Tensor", 3, 1)
MUL = ("OP", "aten::mul.Tensor", 2, 1)
COPY = ("OP", "aten::copy_", 3, 1)


def function(takes, returns, *steps, registers=8, name="f", **fields):
    """Steps are an opcode's name and operands. LOADC takes the value, and OP the operator's row."""
    instructions, operators, constants = [], [], []
    for step in (*steps, "RET"):
        opcode, *operands = (step,) if isinstance(step, str) else step
        if opcode == "OP":
            operators.append(Operator(*operands))
            operands = [len(operators) - 1]
        elif opcode == "LOADC":
            constants.append(operands[0])
            operands = [len(constants) - 1]
        instructions.append(Instruction(Opcode[opcode], *operands))
    tables = tuple(instructions), tuple(operators), tuple(constants)
    return Function(name, takes, returns, registers, *tables, **fields)


def tensor(name, *shape, dtype="float32", **flags):
    return TensorSpec(name, np.dtype(dtype), shape, **flags)


def signature(inputs, outputs, discovered=(), **bounds):
    symbols = tuple(SymbolSpec(name, *low_and_high) for name, low_and_high in bounds.items())
    return Signature(tuple(inputs), symbols, tuple(outputs), tuple(discovered))


def leaf(index):
    return Tree(TreeKind.TENSOR, index=index)


def fixed(value):
    return Tree(TreeKind.CONSTANT, value=value)


def by_name(**children):
    return Tree(TreeKind.DICT, tuple(children.values()), tuple(children))


def method(signature, name="forward", function=0, states=(), **fields):
    """By default each input is a parameter, and several outputs are a tuple."""
    leaves = tuple(map(leaf, range(len(signature.outputs))))
    trees = {
        "arguments": by_name(**{spec.name: leaf(i) for i, spec in enumerate(signature.inputs)}),
        "result": leaves[0] if len(leaves) == 1 else Tree(TreeKind.TUPLE, leaves),
    }
    return Method(name, function, states, signature, **{**trees, **fields})


def program(methods, functions, **fields):
    return ProgramFile("toy", "1", tuple(methods), tuple(functions), **fields)


def echo(inputs, bounds=None, **method_fields):
    """A program that returns its inputs."""
    bounds = bounds or {}
    code = function(len(inputs) + len(bounds), len(inputs), *["DROP"] * len(bounds))
    return program([method(signature(inputs, inputs, **bounds), **method_fields)], [code])


def loaded(program, **options):
    return load(to_bytes(program), **{"allow_native": True, **options})


def floats(*values):
    return np.array(values, np.float32)
