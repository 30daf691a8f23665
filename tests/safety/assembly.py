"""Step functions and routines assembled by hand, to say what no compiler would."""

from dataclasses import dataclass, replace

import numpy as np

import rushlight
from rushlight.format import routines
from rushlight.format.dtypes import FLOAT32, INT64
from rushlight.format.program import Handle, KernelId, Weight, WeightRef
from rushlight.format.routines import ABSENT
from rushlight.format.steps import PORTABLE, STEP_OPERATORS, counts_of, row_of
from rushlight.format.writer import to_bytes
from rushlight.runtime.loader import instantiate
from rushlight.runtime.profiling import profiling
from tests.runtime.assembly import function, method, program, signature, tensor

KERNEL = KernelId("toy", "1", "forward", "0")
ONE_FLOAT = (tensor("y", 1),)


class Routine:
    """Each method adds an instruction, and gives its position."""

    def __init__(self):
        self.lines = []

    def __bytes__(self):
        return b"".join(self.lines)

    def add(self, name, dtype, *fields):
        self.lines.append(routines.pack(name, np.dtype(dtype), fields))
        return len(self.lines) - 1

    def constant(self, value, dtype=INT64):
        self.lines.append(routines.pack_constant(value, np.dtype(dtype)))
        return len(self.lines) - 1

    def place(self, buffer, start=0, down=0, across=1):
        """The fields that a load and a store begin with. A step of 0 is left out."""
        steps = (self.constant(step) if step else ABSENT for step in (down, across))
        return buffer, self.constant(start), *steps, ABSENT

    def store(self, place, value, dtype=FLOAT32, combine=ABSENT):
        self.add("store", dtype, *place, value, combine)
        return self


@dataclass(frozen=True)
class Register:
    number: int


class Steps:
    """The one region of a file. Its arguments are in registers, outputs last."""

    def __init__(self, inputs=(), outputs=ONE_FLOAT, discovered=(), **bounds):
        self.signature = signature(inputs, outputs, discovered, **bounds)
        self._registers, _ = counts_of(self.signature)
        self.arguments = [Register(1 + n) for n in range(self._registers)]
        self.code = [("STOREN", 1, self._registers)] if self._registers else []
        self.weights, self.objects, self.callees = [], [], []

    def weight(self, array):
        self.weights.append(Weight(f"w{len(self.weights)}", array.shape, array))
        return WeightRef(len(self.weights) - 1)

    def push(self, value):
        if isinstance(value, Register):
            self.code.append(("LOAD", value.number))
        elif isinstance(value, list):
            for item in value:
                self.push(item)
            self.code.append(("LIST_CONSTRUCT", 0, len(value)))
        else:
            self.code.append(("LOADC", bytes(value) if isinstance(value, Routine) else value))

    def call(self, name, **arguments):
        """Buffers and sizes are none, unless they are given."""
        for parameter in STEP_OPERATORS[name].arguments:
            self.push({"buffers": (), "sizes": (), **arguments}[parameter])
        row = row_of(name)
        self.code.append(("OP", row.name, row.argument_count, row.result_count))
        if row.result_count:
            self._registers += 1
            self.code.append(("STORE", self._registers))
            return Register(self._registers)
        return None

    def allocate(self, nbytes):
        return self.call("allocate", bytes=nbytes)

    def nest(self, routine, buffers, *extents, independent=2):
        self.call(
            "nest", routine=routine, buffers=buffers, extents=extents, independent=independent
        )

    def add_object(self, shape):
        """A region on NumPy that doubles a tensor."""
        doubling = ("LOADC", 2), ("OP", "aten::mul.Tensor", 2, 1)
        own = signature([tensor("x", *shape)], [tensor("y", *shape)])
        self.objects.append(function(1, 1, *doubling, handle=Handle("absent", KERNEL, own, ())))

    def program(self, **fields):
        """Its functions are the region, its steps, their callees and its objects."""
        own, first = self.signature, 2 + len(self.callees)
        numbers = tuple(range(first, first + len(self.objects)))
        takes, returns = len(own.inputs) + len(own.symbols), len(own.outputs) + len(own.discovered)
        calls = []  # never run, but an object must be one that the region calls
        for number, each in zip(numbers, self.objects, strict=True):
            calls += [*[("LOADC", 0)] * each.argument_count, ("CALL", number), "DROP"]
        region = function(takes, returns, *["DROP"] * takes, *calls, *[("LOADC", 0)] * returns)
        handle = Handle(PORTABLE, KERNEL, own, (), objects=numbers, steps=1)
        steps = function(*counts_of(own), *self.code, registers=self._registers + 1, name="steps")
        functions = replace(region, handle=handle), steps, *self.callees, *self.objects
        return program([method(own)], functions, weights=tuple(self.weights), **fields)

    def profile(self):
        """The result of a call, and what the core says of each step."""
        file = self.program()
        region, steps = file.functions
        named = replace(steps, origins=("step",) * len(steps.instructions))
        with profiling() as timings:
            result = instantiate(replace(file, functions=(region, named)))()
        return result, [timing.label for timing in timings]

    def load(self, **options):
        return rushlight.load(to_bytes(self.program()), **{"threads": 1, **options})
