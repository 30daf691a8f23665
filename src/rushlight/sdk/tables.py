"""The format's numbers and tables as C, so that they are stated only in Python."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from itertools import chain, compress, product

from rushlight.format import container, routines, sizes, steps, terms, verifier
from rushlight.format.alignment import PAGE_ALIGNMENT
from rushlight.format.bytecode import BUILT_IN_NAMESPACES, CORE_OPERATORS
from rushlight.format.dtypes import CODE_OF_DTYPE, FLOAT32
from rushlight.format.generated import program_generated as schema
from rushlight.format.opcodes import STORED_OPCODES, Opcode
from rushlight.format.program import (
    ATEN_OPERATOR_VERSION,
    OWN_OPERATOR_VERSION,
    Operator,
    TreeKind,
)
from rushlight.sdk.code import Code, braced, defines, string_literal

COUNTERS = {"aten": ATEN_OPERATOR_VERSION, "rushlight": OWN_OPERATOR_VERSION}
_MIXED_TIERS = ("vulkan", "xnnpack", "native", "portable")
STEP_NUMBERS = {
    name: number for number, name in enumerate(steps.STEP_OPERATORS, len(steps.SIZE_OPERATORS))
}
_FIELD_BYTES = {"uint": 4, "int": 4, "long": 8, "TermKind": 4}


def enum(prefix: str, numbers: Mapping[str, int]) -> str:
    return f"enum {braced(f'{prefix}_{name.upper()} = {int(n)}' for name, n in numbers.items())};"


def packed_texts(name: str, texts: Iterable[str]) -> str:
    """For nth_text."""
    return f"static const char {name}[] = {string_literal(chr(0).join(texts))};"


def numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


def shared_with_steps() -> str:
    """What both the interpreter and the step operators need."""
    return "\n".join(
        (
            enum("RL", {str(dtype): code for dtype, code in CODE_OF_DTYPE.items()}),
            enum("RL", {**steps.Kind.__members__, "kind_count": len(steps.Kind)}),
            enum("RL_STEP", STEP_NUMBERS),
            defines(
                RL_ABSENT=routines.ABSENT,
                RL_LINE_BYTES=len(routines.pack("row", FLOAT32, ())),
                RL_OVER_READ_BYTES=steps.OVER_READ_BYTES,
                RL_MOST_BYTES=f"INT64_C({sizes.MOST_BYTES})",
            ),
        )
    )


def step_tables() -> str:
    """Follows steps.h. Each step's arguments get a struct, which lies over them on the stack."""
    code = Code()
    sizes = (f"[{n}] = {dtype.itemsize}" for dtype, n in CODE_OF_DTYPE.items())
    code.array("static const uint8_t RL_SIZE_OF", sizes)
    code.lines(
        f"typedef struct {{ rl_value {', '.join(step.arguments)}; }} rl_{name}_arguments;"
        for name, step in steps.STEP_OPERATORS.items()
        if step.arguments
    )
    return str(code)


def constants() -> str:
    """What program.h needs before it."""
    operations = [function.__name__.rstrip("_") for function in sizes.OPERATIONS.values()]
    assert [*sizes.OPERATIONS][: len(steps.SIZE_OPERATORS)] == [*steps.SIZE_OPERATORS]
    enums = [
        enum("RL_CODE", Opcode.__members__),
        enum("RL_TERM", members(schema.TermKind)),
        enum("RL_HOLDS", members(schema.SegmentKind)),
        enum("RL_LAYOUT", members(schema.Layout)),
        enum("RL_TREE", TreeKind.__members__),
        enum("RL_SIZE", numbered(operations)),
        enum("RL_COUNTER", numbered([*COUNTERS, "kinds"])),
        enum("RL_HEADER", container.HEADER_OFFSETS),
    ]
    numbers = defines(
        RL_MAGIC=_bytes_literal(container.MAGIC),
        RL_HEADER_BYTES=container.HEADER_SIZE,
        RL_FORMAT_VERSION=container.FORMAT_VERSION,
        RL_LAST_SEGMENT_VERSION=container.SEGMENT_VERSION,
        RL_PAGE_BYTES=PAGE_ALIGNMENT,
        RL_STORED_OPCODE_COUNT=len(STORED_OPCODES),
        RL_SIZE_OPERATION_COUNT=len(operations),
        RL_SIZE_OPERATOR_COUNT=len(steps.SIZE_OPERATORS),
        RL_OPERATOR_COUNT=len(steps.SIZE_OPERATORS) + len(steps.STEP_OPERATORS),
        RL_MOST_DEPTH=terms.MAX_DEPTH,
        RL_MOST_EXPANDED_TERMS=terms.MAX_EXPANDED_TERMS,
        RL_MOST_REPEATS=container.MAX_REPEATS,
        RL_MOST_RANK=terms.MAX_RANK,
        RL_MOST_COUNT=verifier.MAX_COUNT,
        RL_MOST_FRAME_VALUES=16 * verifier.MAX_COUNT,
        RL_MOST_FLOW_WORDS=verifier.MAX_FLOW_WORDS,
        RL_MOST_CALL_DEPTH=verifier.MAX_CALL_DEPTH,
    )
    return "\n".join([*enums, *schema_fields("program", "RL"), numbers])


def tables() -> str:
    """What the interpreter's own files look things up in."""
    code = Code()
    for dtype in CODE_OF_DTYPE:
        name = dtype.name.upper()
        code.line(f'_Static_assert((int)RUSHLIGHT_{name} == RL_{name}, "rushlight.h is stale");')
    names = (f"[{n}] = {string_literal(dtype.name)}" for dtype, n in CODE_OF_DTYPE.items())
    widest = max(len(dtype.name) for dtype in CODE_OF_DTYPE)
    code.line(f"static const char RL_DTYPE_NAMES[][{widest + 1}] = {braced(names)};")
    for name, texts in {
        "RL_SIZE_SIGNS": sizes.OPERATIONS,
        "RL_BUILT_IN_NAMESPACES": BUILT_IN_NAMESPACES,
    }.items():
        spelled, widest = braced(map(string_literal, texts)), max(map(len, texts))
        code.line(f"static const char {name}[][{widest + 1}] = {spelled};")
    code.line(packed_texts("RL_OPCODE_NAMES", Opcode.__members__))
    code.line(packed_texts("RL_MIXES", _mixes(_MIXED_TIERS)))
    code.array("static const int64_t RL_VERSIONS", map(str, COUNTERS.values()))
    code.array("static const uint8_t RL_MIXED_TIERS", (f"RL_{x.upper()}" for x in _MIXED_TIERS))
    _write_strangers(code)
    _write_operators(code)
    return str(code)


def _mixes(names: Sequence[str]) -> Iterator[str]:
    """Each subset in words, counting in binary with the first name as the highest bit."""
    for bits in product((False, True), repeat=len(names)):
        *others, last = [*compress(names, bits)] or ["nowhere"]
        yield f"{', '.join(others)} and {last}" if others else last


def members(kind: type) -> dict[str, int]:
    return {name: number for name, number in vars(kind).items() if name[0] != "_"}


def _bytes_literal(data: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def schema_fields(schema_name: str, namespace: str) -> Iterator[str]:
    """A table's fields by number, and a struct's by offset."""
    text = resources.files("rushlight.format").joinpath(f"{schema_name}.fbs").read_text("utf-8")
    text = re.sub("//.*", "", text)
    unions = re.findall(r"union (\w+)", text)
    for keyword, name, body in re.findall(r"(table|struct) (\w+) \{(.*?)\}", text, re.S):
        fields = re.findall(r"(\w+): \[?(\w+)", body)
        prefix = namespace + re.sub("(?=[A-Z])", "_", name).upper()
        if keyword == "table":
            slots = (x for f, kind in fields for x in [f"{f}_type"] * (kind in unions) + [f])
            yield enum(prefix, numbered(slots))
        else:
            widths = [_FIELD_BYTES[kind] for _, kind in fields]
            assert struct.calcsize("".join("IQ"[x // 8] for x in widths)) == sum(widths)
            names = [*(field for field, _ in fields), "bytes"]
            yield enum(prefix, {field: sum(widths[:n]) for n, field in enumerate(names)})


def _write_strangers(code: Code) -> None:
    longest = max(len(x) for y in chain(*container.STRANGERS.values()) for x in y.values())
    code.line(f"typedef struct rl_mark {{ uint8_t at, bytes; char text[{longest + 1}]; }} rl_mark;")
    code.line("typedef struct rl_stranger { rl_mark marks[2]; const char *advice; } rl_stranger;")
    rows = []
    for advice, kinds in container.STRANGERS.items():
        for marks in kinds:
            spelled = [braced([at, len(x), _bytes_literal(x)]) for at, x in marks.items()]
            rows.append(braced([braced(spelled or ["{0}"]), string_literal(advice)]))
    code.array("static const rl_stranger RL_STRANGERS", rows)
    code.line(defines(RL_IF_EMPTY=string_literal(container.IF_EMPTY)))


def _write_operators(code: Code) -> None:
    def spell(row: Operator, kinds: Iterable[int] = ()) -> str:
        listed = braced([*map(int, kinds)] or [0])
        return braced([string_literal(row.name), row.argument_count, row.result_count, listed])

    rows = *map(steps.row_of, steps.STEP_OPERATORS), *CORE_OPERATORS.values()
    most = max(len(step.arguments) for step in steps.STEP_OPERATORS.values())
    code.line("typedef struct rl_operator_spec {")
    code.line(f"  char name[{1 + max(len(row.name) for row in rows)}];")
    code.line(f"  uint8_t argument_count, result_count, kinds[{most}];")
    code.line("} rl_operator_spec;")
    integers = steps.Kind.INTEGER, steps.Kind.INTEGER
    on_sizes = [spell(Operator(name, 2, 1), integers) for name in steps.SIZE_OPERATORS.values()]
    own = (spell(steps.row_of(n), x.arguments.values()) for n, x in steps.STEP_OPERATORS.items())
    code.array("static const rl_operator_spec RL_OPERATORS", [*on_sizes, *own])
    between_regions = [*on_sizes, *map(spell, CORE_OPERATORS.values())]
    code.array("static const rl_operator_spec RL_METHOD_OPERATORS", between_regions)
    names = [*CORE_OPERATORS, "custom", "region"]
    code.line(enum("RL_DO", {name: n for n, name in enumerate(names, len(on_sizes))}))
