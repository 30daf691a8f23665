"""One case for each check that the core makes, at load or in a call."""

from dataclasses import replace
from functools import lru_cache
from random import Random

import numpy as np
import pytest

import rushlight
from rushlight.format.dtypes import BOOL, FLOAT32, INT64, UINT8
from rushlight.format.routines import ABSENT, OPCODES
from rushlight.format.sizes import OPERATIONS, Formula
from rushlight.format.terms import TermWriter
from rushlight.format.writer import to_bytes
from rushlight.runtime import cpu
from tests.core.opening import refusal_in_c
from tests.runtime.assembly import function, tensor
from tests.safety.assembly import Routine, Steps
from tests.safety.samples import FORMS, KINDS, Sample

pytestmark = pytest.mark.filterwarnings("ignore::rushlight.FallbackWarning")

ADD, NONE = OPCODES["add"], (ABSENT,) * 3
ZERO, COLUMN, ROW = ("constant", INT64), ("column", INT64), ("row", INT64)
LOOP, ALONG = ("loop", INT64, 0, 0, 0, 0), ("loop", INT64, 0, 0, 0, 1)


def stopped():
    return pytest.raises(rushlight.ExecutionError, match="was stopped in function 'steps' at")


def assembled(lines):
    routine = Routine()
    for line in lines:
        routine.add(*line)
    return bytes(routine)


# Instruction 0 of each is the int64 constant 0.
BAD_ROUTINES = [
    ("does not come before its use", [("add", INT64, 0, 1)]),
    ("has the wrong type", [("constant", FLOAT32), ("add", INT64, 0, 1)]),
    ("not for these types", [("exp", INT64, 0)]),
    ("its type is unknown", [("constant", "complex64")]),
    ("its result has the wrong type", [("row", FLOAT32)]),
    ("used after its loop", [LOOP, ("reduce", INT64, 1, 0, 1, ADD), ("neg", INT64, 1)]),
    ("a column is used along a loop", [COLUMN, ALONG, ("neg", INT64, 1)]),
    ("a column is used along a loop", [ALONG, COLUMN]),
    ("a column is used along a loop", [COLUMN, ("loop", INT64, 0, 1, 0, 1)]),
    ("a step varies", [ROW, ("load", FLOAT32, 0, 0, 1, ABSENT, ABSENT)]),
    ("count of terms varies", [ROW, ("loop", INT64, 0, 0, 1, 0)]),
    ("loops nest too deeply", [LOOP] * 81),
    ("a loop does not end", [LOOP]),
    ("does not end the innermost loop", [LOOP, LOOP, ("reduce", INT64, 1, 0, 0, ADD)]),
    ("does not end the innermost loop", [("reduce", INT64, 0, 0, 0, ADD)]),
    ("first value varies", [ROW, LOOP, ("reduce", INT64, 2, 1, 0, ADD)]),
    ("first value varies", [ROW, ("scan", INT64, 1, 0, ADD)]),
    ("cannot combine", [LOOP, ("reduce", INT64, 1, 0, 0, OPCODES["sub"])]),
    ("a scan is in a loop", [LOOP, ("scan", INT64, 0, 0, ADD)]),
    ("is not the only one", [("scan", INT64, 0, 0, ADD)] * 2),
    ("a store is not last", [("store", INT64, 0, 0, *NONE, 0, ABSENT), ZERO]),
    ("a requirement is not last", [("constant", BOOL), ("require", BOOL, 1, 0, 0), ZERO]),
    ("a spare field is not zero", [("neg", INT64, 0, 1)]),
    ("a spare field is not zero", [("row", INT64, 1)]),
    ("a spare field is not zero", [("constant", INT64, 0, 0, 1)]),
    ("a spare field is not zero", [("constant", FLOAT32, 0, 0, 0, 0, 0, 1)]),
    ("neither 0 nor 1", [("loop", INT64, 0, 0, 0, 2)]),
]
BAD_CODE = [
    *((problem, [("LOADC", assembled([ZERO, *lines])), "DROP"]) for problem, lines in BAD_ROUTINES),
    ("an operation is unknown", [("LOADC", bytes([31, 4]) + bytes(14)), "DROP"]),
    ("length is bad", [("LOADC", b""), "DROP"]),
    ("length is bad", [("LOADC", bytes(17)), "DROP"]),
    ("length is bad", [("LOADC", assembled([ZERO]) * ABSENT), "DROP"]),
    ("not of integers", [("LOADC", (1.5,)), "DROP"]),
    ("of no use to a step", [("LOADC", 1j), "DROP"]),
    ("an operator is unknown", [("OP", "aten::rand", 0, 0)]),
    ("wrong number of arguments", [("OP", "rushlight::nest", 0, 0)]),
    (
        "it is too large",
        [("LOADC", ()), ("LIST_UNPACK", 1 << 20), ("LIST_CONSTRUCT", 0, 1 << 20), "DROP"] * 17,
    ),
]


@pytest.mark.parametrize(("problem", "code"), BAD_CODE, ids=[problem for problem, _ in BAD_CODE])
def test_load_refuses(problem, code):
    steps = Steps()
    steps.code += code
    with pytest.raises(rushlight.FileError, match=f"function 'steps' at instruction .*{problem}"):
        steps.load()


def refusal_of(steps):
    """Python's verifier never sees it."""
    return refusal_in_c(to_bytes(steps.program()))


@pytest.mark.parametrize(
    "instruction",
    [
        *[(name, x) for name in ("LOAD", "STORE", "DROPR") for x in (0, 3)],
        *[(name, x) for name in ("JMP", "JF") for x in (-2, 2)],
        ("STOREN", 2, 2),
        ("LOOP", 1, 1),
        ("LOOP", 2, 2),
        ("LIST_UNPACK", -1),
        ("LIST_CONSTRUCT", 0, -1),
        ("GET_ATTR", 0),
    ],
    ids=str,
)
def test_the_core_checks_operands_for_itself(instruction):
    steps = Steps()
    steps.code.append(instruction)
    expected = "cannot be decoded" if instruction[0] == "GET_ATTR" else "in function 'steps', "
    assert expected in refusal_of(steps)


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        (["DROP"], "pops more"),
        ([("LOADC", 0)], "leaves more"),
        ([("LOADC", 0), ("JMP", -1)], "different depths"),
        ([("CALL", 2)], "recursively"),
    ],
    ids=["underflow", "a value left over", "overflow", "recursion"],
)
def test_the_core_checks_its_stack_for_itself(code, problem):
    steps = Steps()
    steps.code += code
    steps.callees.append(function(0, 0, ("CALL", 2), name="steps"))
    assert problem in refusal_of(steps)


def relisting():
    """One instruction makes a list of buffers, and then one of integers in its place."""
    listing = ("LOAD", 1), ("LIST_CONSTRUCT", 0, 1), "DROP", ("LOADC", 8), ("STORE", 1)
    trips = ("LOADC", 0), ("LOADC", 2), ("LOADC", 1), ("LOOP", 9, 2)
    return [*trips, "DROP", *listing, ("LOADC", 1), ("JMP", -8)]


def as_buffers(*items):
    """Of a step whose routine needs none, and so would take any list of buffers."""
    listing = *items, ("LIST_CONSTRUCT", 0, len(items))
    evaluating = ("LOADC", ()), ("OP", "rushlight::evaluate", 3, 1), "DROP"
    return [("LOADC", assembled([ZERO])), *listing, *evaluating]


def test_a_call_takes_a_list_of_buffers_alone():
    steps = Steps()
    steps.code += as_buffers(("LOAD", 1), ("LOAD", 1))
    assert steps.load()() == 0


BAND = ("LOADC", 1), ("OP", "rushlight::band", 1, 0)
SEED = ("OP", "rushlight::draw_seed", 0, 1), "DROP"
WRONG_KINDS = {
    "a float for a size": [("LOADC", 1.5), ("OP", "rushlight::allocate", 1, 1), "DROP"],
    "a buffer in arithmetic": [("LOAD", 1), ("LOADC", 8), ("OP", "aten::add.int", 2, 1), "DROP"],
    "a buffer as a condition": [("LOAD", 1), ("JF", 1)],
    "a buffer as a count": [*[("LOAD", 1)] * 3, ("LOOP", 2, 2), ("JMP", -1)],
    "a mixed list": as_buffers(("LOAD", 1), ("LOADC", 8)),
    "a list of lists": as_buffers(("LOADC", ())),
    "a list that changes its kind": relisting(),
    "a band that never ends": BAND,
    "a band within a band": [*BAND, *BAND, *SEED],
    "memory that moves within a band": [
        *BAND,
        ("LOADC", 8),
        ("OP", "rushlight::allocate", 1, 1),
        "DROP",
        *SEED,
    ],
    "unpacking a number": [("LOADC", 8), ("LIST_UNPACK", 0)],
    "unpacking too many": [("LOADC", (8,)), ("LIST_UNPACK", 2), "DROP", "DROP"],
}


@pytest.mark.parametrize("what", WRONG_KINDS)
def test_a_call_refuses(what):
    steps = Steps()
    steps.code += WRONG_KINDS[what]
    with stopped():
        steps.load()()


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("add", 2**63 - 1, 2),
        ("mul", 2**32, 2**32),
        ("floordiv", -(2**63), -1),
        ("add", -1, 0),
        ("add", 2**48, 1),
    ],
)
def test_an_absurd_size_does_not_wrap_round(name, a, b):
    steps = Steps()
    steps.code += [("LOADC", a), ("LOADC", b), ("OP", f"aten::{name}.int", 2, 1), ("STORE", 1)]
    steps.allocate(steps.arguments[0])
    with pytest.raises(rushlight.ExecutionError, match="ran out of memory"):
        steps.load()()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "draw_seed"])
def test_each_buffer_of_a_step_may_not_be_one_element_short(kind):
    for seed in range(3):
        sample = Sample(kind, Random(seed))
        sample.load()()
        assert sample.needs
        for short in range(sample.needs):
            with stopped():
                Sample(kind, Random(seed), short).load()()


class Changed(Sample):
    def __init__(self, kind, **changes):
        self._changes = changes
        super().__init__(kind, Random(0))

    def call(self, name, **arguments):
        for parameter in self._changes.keys() & arguments.keys():
            change = self._changes[parameter]
            arguments[parameter] = (
                change(self, arguments[parameter]) if callable(change) else change
            )
        return super().call(name, **arguments)


def read_only(steps, _):
    return steps.weight(np.zeros(1 << 20, UINT8))


def first_read_only(steps, buffers):
    return [read_only(steps, None), *buffers[1:]]


def item(position, value):
    return lambda _, items: (*items[:position], value, *items[position + 1 :])


def ending_in(*line):
    return assembled([ZERO, line])


BAD_ARGUMENTS = [
    ("nest", {"extents": (1,)}),
    ("nest", {"extents": (1,) * 81}),
    ("nest", {"extents": (2**32, 2**32)}),
    ("nest", {"buffers": lambda _, buffers: buffers[:2]}),
    ("nest", {"buffers": lambda steps, buffers: [*buffers[:2], read_only(steps, None)]}),
    ("nest", {"routine": ending_in("neg", INT64, 0)}),
    *(
        ("nest", {"routine": assembled([ZERO, line, ("store", INT64, 2, 0, *NONE, 0, ABSENT)])})
        for line in (("size", INT64, 0), ("outer", INT64, 0), ("sum", FLOAT32))
    ),
    ("check", {"routine": ending_in("neg", INT64, 0)}),
    ("evaluate", {"routine": ending_in("constant", UINT8)}),
    ("sort", {"kept": 701}),
    ("sort", {"dtype": 0}),
    ("sort", {"is_descending": 2}),
    *(("sort", {"skipped": lambda steps, _, n=n: steps.weight(np.full(5, n))}) for n in (-1, 700)),
    ("sort", {"rows": -1}),
    ("sort", {"rows": 2**62}),
    ("sort", {"positions": read_only}),
    ("running_extreme", {"dtype": 0}),
    ("running_extreme", {"rows": -1}),
    ("running_extreme", {"length": 2**62}),
    ("running_extreme", {"extremes": read_only}),
    ("running_extreme", {"positions": read_only}),
    ("fourier", {"target": read_only}),
    ("fourier", {"outer": 2**62}),
    ("fourier", {"dtype": 0}),
    ("product", {"buffers": first_read_only}),
    ("product", {"routine": ending_in("sum", FLOAT32)}),
    ("product", {"left_start": -1}),
    ("product", {"right_start": 2**63 - 1}),
    ("product", {"depth": -1}),
    ("product", {"columns": 2**31}),
    ("product", {"dtype": 0}),
    ("product", {"may_skip_zeros": 2}),
    ("product", {"batches": (2, 0)}),
    ("product", {"batches": (-1, 0, 0)}),
    ("product", {"batches": (2, -2, 0)}),
    ("product", {"batches": (2**16 + 1, 2**48, 0)}),
    ("product", {"axes": (1, 1, 0, 1, 1, 1)}),
    ("product", {"axes": (1, 1, 0, 1, 1, 1, 0) * 5}),
    ("product", {"axes": (1, 2**31, 0, 1, 1, 1, 0)}),
    *(
        ("convolution", {"axes": item(*x)})
        for x in [(0, -1), (0, 2**31), (1, -1), (3, 0), (4, 0), (5, 0), (6, 2**31)]
    ),
    ("byte_product", {"zero_point": 256}),
    ("block_product", {"bits": 2}),
    ("block_product", {"rows": -1}),
    ("block_product", {"blocks": 2**59}),
    ("block_product", {"left_start": -1}),
    ("block_product", {"right_start": 2**63 - 1}),
    ("depthwise", {"start": -1}),
    ("depthwise", {"channels": -1}),
    ("depthwise", {"dtype": 0}),
    *(("band", {"steps": count}) for count in (0, 4)),
    ("attend", {"result": read_only}),
    ("attend", {"starts": (0,) * 3}),
    ("attend", {"steps": item(1, -1)}),
    ("attend", {"depth": 0}),
    ("attend", {"features": 513}),
    ("attend", {"keys": -1}),
    ("attend", {"dtype": 0}),
    ("attend", {"lead": -1}),
    ("attend", {"gives_nan": 2}),
    ("attend", {"routine": ending_in("neg", INT64, 0)}),
    ("call_object", {"number": 1}),
    ("call_object", {"number": -1}),
    ("call_object", {"buffers": lambda _, buffers: buffers[:1]}),
    ("call_object", {"buffers": first_read_only}),
]


@pytest.mark.parametrize(
    ("kind", "changes"), BAD_ARGUMENTS, ids=[f"{kind} {min(x)}" for kind, x in BAD_ARGUMENTS]
)
def test_a_step_refuses(kind, changes):
    with stopped():
        Changed(kind, **changes).load()()


@pytest.mark.parametrize(
    ("start", "down", "across"),
    [
        (-1, 16, 1),
        (1, 16, 1),
        (0, -16, 1),
        (0, 16, -1),
        (0, 2**62, 1),
        (0, 1, 2**60),
        (2**62, 16, 1),
        (2**63 - 1, 16, 1),
    ],
)
@pytest.mark.parametrize("side", [0, 1], ids=["store", "load"])
def test_a_place_must_lie_in_its_buffer(side, start, down, across):
    steps, routine = Steps(), Routine()
    places = [
        routine.place(0, *((start, down, across) if n == side else (0, 16, 1))) for n in (0, 1)
    ]
    routine.store(places[0], routine.add("neg", FLOAT32, routine.add("load", FLOAT32, *places[1])))
    steps.nest(routine, [steps.allocate(4 * 17 * 16)], 17, 16)
    with stopped():
        steps.load()()


def test_an_input_is_written_only_if_the_signature_says_so():
    steps, routine = Steps([tensor("x", 1)]), Routine()
    steps.nest(routine.store(routine.place(0), routine.constant(1, FLOAT32)), steps.arguments, 1, 1)
    with stopped():
        steps.load()(np.zeros(1, np.float32))


@pytest.mark.parametrize("results", [(0, 1), ("buffer", 1.0), ("buffer", -1), ("buffer", 2**62)])
def test_a_discovered_output_must_lie_in_its_buffer(results):
    steps = Steps(outputs=[tensor("y", Formula("*", ("found", 4)))], discovered=["found"])
    buffer = steps.allocate(64)
    for result in results:
        steps.push(buffer if result == "buffer" else result)
    with stopped():
        steps.load()()


def test_an_object_is_called_at_the_sizes_that_it_was_prepared_for():
    steps = Steps([tensor("x", "n")], n=(1, None))
    own = replace(steps.signature, outputs=steps.signature.inputs)
    steps.add_object([1])
    steps.objects[0] = function(
        2, 1, "DROP", handle=replace(steps.objects[0].handle, signature=own)
    )
    block = steps.allocate(1024)
    steps.call("call_object", number=0, buffers=[block, block], sizes=(3,), message="")
    model = steps.load()
    model(np.zeros(3, np.float32))
    with stopped():
        model(np.zeros(4, np.float32))


@pytest.mark.parametrize("level", cpu.host_levels())
def test_no_operation_traps_on_any_bits(level, monkeypatch):
    """Such as a division by zero, or of the least integer by -1."""
    monkeypatch.setattr(cpu, "host_levels", lambda: [level])
    steps = Steps()
    words = np.array([0, 1, -1, 64, 2**31, -(2**63), 2**63 - 1, 0x7F800000, 0x7FF << 52] * 8)
    buffers = [steps.allocate(8 * 72 * 72), steps.weight(words)]
    for name, form in FORMS:
        routine = Routine()
        places = routine.place(1, 0, 1, 0), routine.place(1), routine.place(1)
        operands = [
            routine.add("load", x, *at) for x, at in zip(form.operands, places, strict=False)
        ]
        value = routine.add(name, form.result, *operands)
        steps.nest(routine.store(routine.place(0, 0, 72), value, form.result), buffers, 72, 72)
    assert steps.load()() == 0


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("winograd", "Winograd"),
        ("byte_winograd", "Winograd"),
        ("sparse", "zeros"),
        ("band", "bands"),
    ],
)
def test_the_samples_reach_the_kernels_that_they_are_named_for(kind, method):
    if kind == "sparse" and not cpu.runnable_levels()[0].skips_zeros:
        pytest.skip("this CPU never skips zeros")
    if kind == "byte_winograd" and not cpu.runnable_levels()[0].widens_pairs:
        pytest.skip("this CPU's built-in kernels take bytes directly")
    _, labels = Sample(kind, Random(0)).profile()
    assert any(method in label for label in labels)


def test_terms_that_share_their_parts_are_not_written_out_at_load(monkeypatch):
    """Written out, they would be far more work than the core allows itself."""
    size, added, add = 0, [], lru_cache(typed=True)(TermWriter.add)
    for _ in range(20):
        size = Formula("+", (size, size))
    monkeypatch.setattr(Formula, "__hash__", object.__hash__)
    monkeypatch.setattr(TermWriter, "add", add)
    data = to_bytes(Steps(outputs=[tensor("y", *[size] * 64)]).program())
    monkeypatch.undo()
    monkeypatch.setitem(OPERATIONS, "+", lambda a, b: added.append(a) or a + b)
    assert rushlight.load(data)().shape == (0,) * 64
    assert len(added) <= 64 * 20
