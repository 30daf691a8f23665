"""Mutates sound step functions, writes them out with good checksums, and runs what loads."""

import threading
import warnings
from contextlib import suppress
from dataclasses import replace
from random import Random
from unittest.mock import patch

import rushlight
from rushlight.format.opcodes import STORED_OPCODES, Instruction
from rushlight.format.program import WeightRef
from rushlight.format.routines import ABSENT
from rushlight.format.writer import to_bytes
from rushlight.runtime import cpu
from rushlight.runtime.backends import portable
from tests.safety.samples import KINDS, Sample

MOST_BYTES = 32 << 20
_LINE_BYTES = 16
_EXTREMES = [sign * 2**n + d for n in (16, 31, 32, 48, 62) for sign in (1, -1) for d in (0, -1)]
_EXTREMES += [2**63 - 1, -(2**63)]


def mutant(number):
    """The same number always gives the same program. Some are left sound."""
    random = Random(number)
    program = Sample(random.choice([*KINDS, "strides", *["routine"] * 6]), random).program()
    region, steps, *others = program.functions
    for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3, 5])):
        mutate = _mutate_constant if steps.constants and random.random() < 0.85 else _mutate_code
        steps = mutate(steps, random, len(program.weights))
    return replace(program, functions=(region, steps, *others))


def _changed(items, position, item):
    return (*items[:position], item, *items[position + 1 :])


def _near(number, random):
    nearby = [0, 0, 1, 2, -1, number - 1, number + 1, number // 2, number * 2, -number, number + 16]
    chosen = random.choice(_EXTREMES if random.random() < 0.2 else nearby)
    return max(min(chosen, 2**63 - 1), -(2**63))


def _mutate_constant(function, random, weight_count):
    shares = [{bytes: 6, tuple: 4}.get(type(constant), 1) for constant in function.constants]
    (position,) = random.choices(range(len(shares)), shares)
    match constant := function.constants[position]:
        case _ if random.random() < 0.05:
            constant = random.choice(function.constants)
        case bytes():
            constant = _mutate_routine(constant, random)
        case WeightRef():
            constant = WeightRef(random.randrange(weight_count))
        case (_, *_) if random.random() < 0.9:
            at = random.randrange(len(constant))
            constant = _changed(constant, at, _near(constant[at], random))
        case tuple():
            constant = random.choice([constant[1:], constant * 2, constant[7:], (1, *constant)])
        case int():
            constant = _near(constant, random)
    return replace(function, constants=_changed(function.constants, position, constant))


def _mutate_routine(routine, random):
    code, count = bytearray(routine), len(routine) // _LINE_BYTES
    at, other = (random.randrange(count) * _LINE_BYTES for _ in range(2))
    choice = random.random()
    if choice < 0.1:
        code[at : at + _LINE_BYTES] = code[other : other + _LINE_BYTES]
    elif choice < 0.2:
        part = random.randrange(2)
        code[at + part] = random.choice([code[other + part], random.randrange(12), 0xFF])
    elif choice < 0.25:
        del code[at + _LINE_BYTES :]
    elif code[at] == 0:  # a constant
        number = _near(int.from_bytes(code[at + 8 : at + 16], "little", signed=True), random)
        code[at + 8 : at + 16] = number.to_bytes(8, "little", signed=True)
    else:
        field = at + 2 * random.choice([1, 1, 2, 2, 3, 3, 4, 5, 6, 7])
        number = random.choice([ABSENT, 0, *(random.randrange(at // _LINE_BYTES + 2),) * 4])
        code[field : field + 2] = number.to_bytes(2, "little")
    return bytes(code)


def _mutate_code(function, random, _):
    code = function.instructions
    position = random.randrange(len(code))
    opcode, x, n = code[position]
    # The likeliest keeps the stack as it was, and so gets past the verifier.
    pushes = [each for each in code if each.opcode.name in ("LOAD", "LOADC")] or code
    choices = [
        Instruction(random.choice([*STORED_OPCODES.values()]), x, n),
        Instruction(opcode, random.choice([0, -1, x - 1, x + 1, -x, 2**31 - 1]) % 2**31, n),
        Instruction(opcode, -abs(x), random.choice([0, 1, n + 1, 2**16 - 1])),
        random.choice(code),
        *[random.choice(pushes)] * 3,
    ]
    return replace(function, instructions=_changed(code, position, random.choice(choices)))


def execute(program, number):
    """Gives "refused", "stopped" or "ran". Any exception that escapes is a fault."""
    levels = cpu.host_levels()
    level, threads = levels[number % len(levels)], 1 + 2 * (number % 3 == 0)
    with (
        warnings.catch_warnings(action="ignore"),
        patch.object(cpu, "host_levels", lambda: [level]),
    ):
        try:
            model = rushlight.load(to_bytes(program), threads=threads, max_memory=MOST_BYTES)
        except rushlight.FileError:
            _prepare_unverified(program)
            return "refused"
    timer = threading.Timer(0.05, model.cancel)
    timer.start()
    try:
        model()
        timer.cancel()
        model()  # on what the first call left behind
    except rushlight.ExecutionError:
        return "stopped"
    finally:
        timer.cancel()
    return "ran"


def _prepare_unverified(program):
    """The core must not rely on the verifier that Python runs first."""
    handle = program.functions[0].handle
    with suppress(rushlight.FileError, LookupError):
        portable.PortableBackend(program, 1).bind(replace(handle, objects=()), ())
