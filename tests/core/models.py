"""Small programs, assembled by hand, that use what c/app.c supplies."""

from dataclasses import replace

import numpy as np

from rushlight.format import xnnpack
from rushlight.format.dtypes import BOOL, FLOAT32, INT64
from rushlight.format.interface import interface_of
from rushlight.format.program import Handle, Library, StateSpec, Tree, TreeKind, WeightRef
from rushlight.format.sizes import Formula
from rushlight.format.terms import MAX_DEPTH
from rushlight.format.verifier import MAX_CALL_DEPTH
from tests.runtime.assembly import by_name, function, leaf, method, program, signature, tensor
from tests.safety.assembly import KERNEL, Routine, Steps

WIDTH = 4


def rows(name):
    return tensor(name, "n", WIDTH)


def with_handle(file, number, **fields):
    functions = [*file.functions]
    functions[number] = replace(
        functions[number], handle=replace(functions[number].handle, **fields)
    )
    return replace(file, functions=tuple(functions))


def scaled():
    """x * [1, 2, 3, 4], on the kernel that the app links, or on steps."""
    steps, routine = Steps([rows("x")], [rows("y")], n=(1, 64)), Routine()
    x, count, y = steps.arguments
    factors = steps.weight(np.arange(1, WIDTH + 1, dtype=FLOAT32))
    terms = (routine.add("load", FLOAT32, *routine.place(n, 0, WIDTH * (n == 0))) for n in (0, 1))
    routine.store(routine.place(2, 0, WIDTH), routine.add("mul", FLOAT32, *terms))
    extents = [count, WIDTH]
    steps.call("nest", routine=routine, buffers=[x, factors, y], extents=extents, independent=2)
    file = steps.program(
        libraries=(Library("none-none", ("plain",), b"no code"),), assets={"labels": b"cat\ndog"}
    )
    return with_handle(file, 0, backend="native", parameters=(factors.index,), code_hash=1)


def scaled_on_xnnpack():
    """The same, as a transposed convolution. Its steps take what XNNPACK declines."""
    file, image = scaled(), xnnpack.Value(("n", 1, 1, WIDTH))
    ends, weight = xnnpack.Value(("n", WIDTH)), xnnpack.Value((WIDTH, 1, 1, 1), 0)
    nodes = (
        xnnpack.Node(xnnpack.Kind.RESHAPE, (0,), 1),
        xnnpack.Node(
            xnnpack.Kind.TRANSPOSED_CONVOLUTION, (1, 2), 3, xnnpack.Settings(groups=WIDTH)
        ),
        xnnpack.Node(xnnpack.Kind.RESHAPE, (3,), 4),
    )
    graph = xnnpack.Graph((ends, image, weight, image, ends), nodes, (0,), (4,))
    return with_handle(file, 0, backend="xnnpack", payload=xnnpack.encode(graph))


def interface_of_scaled():
    """The kernel was built for a method with a guard, which the file lacks."""
    file, guard = scaled(), Formula("!=", (Formula("%", ("n", 7)), 3))
    return interface_of(file.functions[0].handle, file.weights, (), [guard])


def echoed():
    """Hands tests::echo its input, and a value of every other kind."""
    others = [("LOADC", x) for x in (3, None, True, 0.5, 2j, "text", (1, (2.0, "a")))]
    in_list = ("LOAD", 1), ("LOADC", WeightRef(0)), ("LIST_CONSTRUCT", 0, 2)
    call = ("OP", "tests::echo", len(others) + 2, 2)
    code = function(2, 1, "DROP", ("STORE", 1), ("LOAD", 1), *others, *in_list, call, "DROP")
    own = signature([rows("x")], [rows("y")], n=(1, 64))
    return program([method(own)], [code], weights=scaled().weights)


def shifted():
    """x + 10, by the opaque parameter tests::shift, which a step calls."""
    steps = Steps([tensor("x", WIDTH)], [tensor("y", WIDTH)])
    x, y = steps.arguments
    amount = steps.weight(np.full(1, 10, FLOAT32))
    own = Handle("custom", KERNEL, steps.signature, (amount.index,), payload=b"{}")
    steps.objects.append(function(1, 1, ("OP", "tests::shift", 1, 1), handle=own))
    copy, given, made = Routine(), steps.allocate(256), steps.allocate(256)
    copy.store(copy.place(1), copy.add("load", FLOAT32, *copy.place(0)))
    steps.nest(copy, [x, given], 1, WIDTH)
    steps.call("call_object", number=0, buffers=[given, made], message="shift gave {0}")
    steps.nest(copy, [made, y], 1, WIDTH)
    return steps.program()


def shifted_alone():
    """The same, with the opaque parameter as the whole method."""
    file = shifted()
    return replace(file, functions=file.functions[-1:])


def needing_numpy():
    own = signature([tensor("x", 2, 2)], [tensor("y", 2, 2)])
    return program([method(own)], [function(1, 1, ("OP", "aten::linalg_qr", 1, 1))])


def large():
    """Enough to be mapped, and to have its checksums shared among threads."""
    return replace(scaled(), assets={"padding": bytes(16 << 20)})


def wordy():
    """It needs many operators, whose names are long and not ASCII."""
    calls = [("OP", "a::" + "\N{EURO SIGN}" * 100, 1, 1)] * 3000
    return program(
        [method(signature([rows("x")], [rows("y")], n=(1, 2)))], [function(2, 1, "DROP", *calls)]
    )


def fragile():
    """12 // n, once it has said that it is writing its state."""
    own = signature(*[[tensor(name, dtype=INT64, is_scalar=True)] for name in "ny"])
    flagging = ("LOADC", 0), ("LOADC", True), ("OP", "rushlight::set_row", 3, 0)
    dividing = ("LOADC", 12), ("LOAD", 1), ("OP", "aten::floordiv.int", 2, 1)
    code = function(2, 1, ("STORE", 1), *flagging, *dividing)
    flag = StateSpec("flag", BOOL, (1,), None)
    return program([method(own, states=(0,))], [code], states=(flag,), write_flag=0)


def deepest():
    """Returns its input, through calls, a formula and trees that nest as deeply as they may."""
    size, given, result, constant = "n", leaf(0), leaf(0), 0
    for _ in range(MAX_DEPTH - 1):
        size, constant = Formula("+", (size, 0)), (constant,)
        given, result = (Tree(TreeKind.LIST, (tree,)) for tree in (given, result))
    own = signature([tensor("x", size)], [tensor("y", size)], n=(0, None))
    links = [function(2, 1, ("CALL", number)) for number in range(1, MAX_CALL_DEPTH)]
    last = function(2, 1, ("LOADC", constant), "DROP", "DROP")
    return program([method(own, arguments=by_name(x=given), result=result)], [*links, last])


def leaking():
    """A region's bytecode returns a list, from which its caller takes a tensor."""
    own = signature([tensor("x", WIDTH)], [tensor("y", WIDTH)])
    listing = function(1, 1, ("LIST_CONSTRUCT", 0, 1), handle=Handle("absent", KERNEL, own, ()))
    return program([method(own)], [function(1, 1, ("CALL", 1), ("LIST_UNPACK", 1)), listing])


SMALL = scaled, echoed, shifted, shifted_alone, needing_numpy, fragile, deepest, leaking
