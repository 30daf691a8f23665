from dataclasses import replace

import numpy as np
import pytest

from rushlight import FileError
from rushlight.format.layouts import Panels
from rushlight.format.opcodes import Instruction, Opcode
from rushlight.format.program import Handle, KernelId, StateSpec, Weight, WeightRef
from rushlight.runtime.loader import instantiate
from tests.runtime.assembly import (
    by_name,
    echo,
    floats,
    function,
    leaf,
    method,
    program,
    signature,
    tensor,
)

X = tensor("x", 2)
SIGNATURE = signature([X], [X])
GOOD = echo([X])
KERNEL = KernelId("toy", "1", "f", "0")


def with_code(*steps, **fields):
    return program([method(SIGNATURE)], [function(1, 1, *steps, **fields)])


def with_instructions(*instructions):
    return replace(GOOD, functions=(replace(GOOD.functions[0], instructions=instructions),))


def call_chain(length):
    links = [function(1, 1, ("CALL", index + 1)) for index in range(length)]
    return program([method(SIGNATURE)], [*links, function(1, 1)])


MALFORMED = [
    (with_code("DROP", "DROP"), "pops more"),
    (with_code("DROP"), "pops more"),
    (with_code(("LOADC", 1)), "leaves more"),
    (with_code(("LIST_CONSTRUCT", 0, -1)), "pops more"),
    (with_code(("LIST_UNPACK", -1)), "length"),
    (with_code(("STORE", 9)), "register that does not exist"),
    (with_code(("STORE", 0)), "register that does not exist"),
    (with_code(("STOREN", 8, 2)), "register that does not exist"),
    (with_code(("STORE", 1), ("MOVE", 1), ("LOAD", 1)), "may be empty"),
    (
        with_code(("LOADC", True), ("JF", 3), ("LOADC", 1), ("STORE", 1), "DROP", ("LOAD", 1)),
        "may be empty",
    ),
    (with_code(("STORE", 1), ("MOVE", 1), ("JF", -1), ("LOADC", 1)), "may be empty"),
    (with_code(("JMP", 5)), "instruction 5 does not exist"),
    (with_code(("JMP", -1)), "instruction -1 does not exist"),
    (with_code(("LOADC", 1), ("JMP", -1)), "different depths"),
    (with_code(("LOOP", 1, 2)), "pops more"),
    (with_code(("LOOP", 1, 0)), "no count"),
    (with_code(("CALL", 1)), "function 1 does not exist"),
    (with_code(("CALL", 0)), "recursively"),
    (with_code("DROP", ("LOADC", WeightRef(0))), "weight 0 does not exist"),
    (with_code(origins=("a", "b")), "origins"),
    (with_code(registers=2**31), "count"),
    (with_code(handle=Handle("native", KERNEL, SIGNATURE, (4,))), "weight 4"),
    (with_code(handle=Handle("native", KERNEL, signature([], [X]), ())), "takes 0"),
    (with_instructions(), "instruction 0 does not exist"),
    (with_instructions(Instruction(Opcode.OP, 0)), "operator 0"),
    (with_instructions(Instruction(Opcode.LOADC, -1)), "constant -1"),
    (call_chain(200), "too deeply"),
    (replace(GOOD, methods=()), "no methods"),
    (replace(GOOD, methods=GOOD.methods * 2), "listed twice"),
    (replace(GOOD, write_flag=0), "write flag"),
    (replace(GOOD, weights=(Weight("w", (3,), floats(1, 2)),)), "has shape"),
    (replace(GOOD, weights=(Weight("w", (2,), floats(1, 2), Panels()),)), "layout"),
    (replace(GOOD, states=(StateSpec("s", X.dtype, (2,), 0),)), "weight 0"),
    (
        replace(
            GOOD,
            weights=(Weight("w", (2,), np.zeros(2)),),
            states=(StateSpec("s", X.dtype, (2,), 0),),
        ),
        "first value",
    ),
    (echo([X], function=3), "function 3"),
    (echo([X], states=(0,)), "state 0"),
    (echo([X], result=leaf(1)), "output 1"),
    (echo([X], arguments=by_name(x=leaf(0), y=leaf(0))), "pair up"),
    (echo([X], arguments=leaf(0)), "by name"),
    (echo([X], guards=("n",)), "undeclared symbol 'n'"),
    (echo([tensor("x", "n")]), "undeclared symbol 'n'"),
    (replace(GOOD, aten_operator_version=99), "version 99, and this release reads up to"),
]


@pytest.mark.parametrize(("bad", "message"), MALFORMED, ids=[message for _, message in MALFORMED])
def test_a_malformed_program_is_refused(bad, message):
    with pytest.raises(FileError, match=message):
        instantiate(bad)


def test_the_deepest_calls_allowed_run():
    assert instantiate(call_chain(99))(floats(1, 2)).tolist() == [1, 2]
