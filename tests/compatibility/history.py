"""An invented past for some operators that the core runs, with every kind of change."""

from rushlight.format.upgraders import all_upgraders, parse_upgraders
from tests.runtime.assembly import function, method, program, signature, tensor

_FLIPPED_FLAG = """
upgrade rushlight::fourier for rushlight 0..0
function fourier_0(source, target, outer, length, inner, dtype, is_real, is_forward) -> 0
    MOVE source
    MOVE target
    MOVE outer
    MOVE length
    MOVE inner
    MOVE dtype
    MOVE is_real
    MOVE is_forward
    JF inverse
    LOADC 0
    JMP transform
inverse:
    LOADC 1
transform:
    OP rushlight::fourier(8) -> 0
    RET
"""
"""As if there had been a version 0, in which the last flag had the opposite sense."""

_ARITHMETIC = """
upgrade aten::add.int for aten 0..2
function add_0_2(a, b, extra=100) -> 1      # it multiplied, and then added a third number
    MOVE a
    MOVE b
    OP aten::mul.int(2)
    MOVE extra
    OP aten::add.int(2)
    RET

upgrade aten::add.int for rushlight 0..0
function own_add_0(a, b) -> 1               # it took the remainder
    MOVE a
    MOVE b
    OP aten::remainder.int(2)
    RET

upgrade aten::mul.int for aten 0..5
function mul_0_5(a, b) -> 1                 # it divided
    MOVE a
    MOVE b
    OP aten::floordiv.int(2)
    RET
"""

UPGRADERS = (*all_upgraders(), *parse_upgraders(_FLIPPED_FLAG + _ARITHMETIC))


def calling(name, arguments, results=1, **versions):
    """A method with no inputs that gives the operator these constants, and returns an int."""
    own = signature([], [tensor("y", dtype="int64", is_scalar=True)])
    call = *(("LOADC", x) for x in arguments), ("OP", name, len(arguments), results)
    balance = ["DROP"] * (results - 1) if results else [("LOADC", 0)]
    return program([method(own)], [function(0, 1, *call, *balance)], **versions)


def old_sum(aten, own, arguments=(17, 5), results=1):
    versions = {"aten_operator_version": aten, "own_operator_version": own}
    return calling("aten::add.int", arguments, results, **versions)
