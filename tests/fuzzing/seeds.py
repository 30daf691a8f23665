"""Where the fuzzer of the core starts: small files that between them use all that it can do."""

import struct
from dataclasses import replace
from random import Random

import numpy as np
import torch
from torch._higher_order_ops import scan

from rushlight.format import container
from rushlight.format.dtypes import INT64
from rushlight.format.generated import program_generated as schema
from rushlight.format.reader import read_program
from rushlight.format.routines import ABSENT, COMBINERS, OPCODES
from rushlight.format.writer import to_bytes
from rushlight.format.xnnpack import Kind
from tests.compatibility.history import old_sum
from tests.compatibility.repertoire import Projections, Repertoire
from tests.compatibility.write import FIXTURES
from tests.compatibility.write import Sample as Network
from tests.core import models
from tests.harness import compile_program
from tests.runtime.assembly import function, method, program, signature, tensor
from tests.safety.assembly import Routine, Steps
from tests.safety.samples import FORMS, KINDS, Sample
from tests.vulkan.models import counter, transformer
from tests.xnnpack.graphs import Odd

KEPT_BYTES = 8192
_SIDE = 20
_SPARE_INTEGERS = tuple(range(7001, 7013))


def as_input(file):
    """The form that c/inputs.c reads, with the spare integers that c/mutator.c needs."""
    first, *others = file.methods
    first = replace(first, arguments=replace(first.arguments, value=_SPARE_INTEGERS))
    data = to_bytes(replace(file, methods=(first, *others)))
    header = container.read_header(memoryview(data), "a seed")
    encoded = data[container.HEADER_SIZE :][: header.program_length]
    root, base = schema.Program.GetRootAs(encoded), container.segments_start(len(encoded))
    segments = map(root.Segments, range(root.SegmentsLength()))
    starts = [data[base + x.Offset() :][: min(x.Length(), KEPT_BYTES)] for x in segments]
    return struct.pack("<IIBBBBI", len(encoded), 0, *header[:3], 0, 0) + encoded + b"".join(starts)


def _nests(add, cases):
    """A nest for each case, which stores the value and the dtype that `add` gives."""
    steps = Steps()
    buffers = [steps.allocate(8 * _SIDE**2), steps.weight(np.arange(_SIDE**2))]
    for case in cases:
        routine = Routine()
        value, dtype = add(routine, *case)
        steps.nest(routine.store(routine.place(0, 0, _SIDE), value, dtype), buffers, _SIDE, _SIDE)
    return steps.program()


def _operate(routine, name, form):
    places = routine.place(1, 0, _SIDE), routine.place(1), routine.place(1, 0, 1, 0)
    operands = (routine.add("load", x, *at) for x, at in zip(form.operands, places, strict=False))
    return routine.add(name, form.result, *operands), form.result


def _scan(routine, name, dtype):
    first, term = (
        routine.constant(0, dtype),
        routine.add("load", dtype, *routine.place(1, 0, _SIDE)),
    )
    return routine.add("scan", dtype, first, term, OPCODES[name]), dtype


def _reduce(routine, name, dtype):
    first, (zero, side) = routine.constant(0, dtype), map(routine.constant, (0, _SIDE))
    loop = routine.add("loop", INT64, zero, side, side, 1)
    term = routine.add("load", dtype, 1, loop, side, ABSENT, ABSENT)
    return routine.add("reduce", dtype, loop, first, term, OPCODES[name]), dtype


def assembled():
    kinds = [*KINDS, "ranking", "padding"] * 3 + ["depthwise"] * 6 + ["routine"] * 40
    for number, kind in enumerate(kinds):
        yield Sample(kind, Random(number)).program()
    yield from (_nests(_operate, FORMS[n::16]) for n in range(16))
    for name, dtypes in COMBINERS.items():
        yield from (_nests(add, [(name, x) for x in dtypes]) for add in (_scan, _reduce))
    yield from (make() for make in models.SMALL)
    yield replace(Sample("fourier", Random(0)).program(), own_operator_version=0)
    own = signature([tensor("x", 2)], [tensor("y", 2)])
    dividing = function(1, 1, ("LOADC", 2), ("OP", "aten::div.Scalar", 2, 1))
    yield program([method(own)], [dividing], aten_operator_version=3)
    yield from (old_sum(*versions) for versions in ((0, 1), (10, 0)))
    yield read_program(FIXTURES / "format-1/xnnpack.rush")
    yield read_program(FIXTURES / "format-2/mixed.rush")
    yield models.scaled_on_xnnpack()
    yield from (Odd(kind, kind).program() for kind in Kind)
    yield from map(read_program, sorted(FIXTURES.glob("format-2*/vulkan*.rush")))


def _loops(x, times):
    def step(carry, row):
        return carry * 0.5 + row, row.sum()

    x.mul_(2)
    count, y = torch.while_loop(lambda i, x: i < times, lambda i, x: (i + 1, x + i), (0, x))
    return scan(step, torch.ones(3), y), count, x.nonzero(), x.shape[0] * 2, 1.5


def _convolved():
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3, groups=8)
    return torch.nn.Sequential(*layers, torch.nn.Softplus(), torch.nn.Conv2d(8, 4, 1))


def compiled():
    torch.manual_seed(0)
    batch = {0: torch.export.Dim("batch", max=80)}
    both = {"dynamic_shapes": [batch, batch], "backend": "portable"}
    image = torch.randn(2, 3, 12, 12)
    yield compile_program(Repertoire(), Repertoire.draw_inputs(3), **both).file
    for mode in ("int8", "int4"):
        yield compile_program(Projections(), Projections.draw_inputs(3), quantize=mode, **both).file
    network = Network().requires_grad_(False)
    yield compile_program(network, (image, torch.randint(40, (2, 5))), **both).file
    shapes = batch, torch.export.Dim.DYNAMIC
    for backend in ("portable", "xnnpack+portable"):
        yield compile_program(
            _loops, (torch.randn(4, 3), 2), backend=backend, dynamic_shapes=shapes
        ).file
    for backend in ("xnnpack", "vulkan+portable"):
        yield compile_program(_convolved(), (image,), backend=backend, dynamic_shapes=[batch]).file
    yield transformer(quantize="fp16").program.file
    yield counter().program.file


def write_seeds(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate((*assembled(), *compiled())):
        (folder / f"seed-{number}").write_bytes(as_input(file))
