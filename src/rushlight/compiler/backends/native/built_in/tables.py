"""The format's numbers and tables as C, so that they are stated only in Python."""

from collections.abc import Iterable, Mapping

from rushlight.compiler.backends.native import kernel, sorting
from rushlight.compiler.backends.native.built_in import mappers, templates
from rushlight.compiler.backends.native.schedules import policies
from rushlight.format import routines, steps, verifier
from rushlight.format.dtypes import CODE_OF_DTYPE, FLOAT16, FLOAT32, DType
from rushlight.format.generated.program_generated import TermKind
from rushlight.format.opcodes import STORED_OPCODES
from rushlight.format.routines import OPCODES
from rushlight.sdk.code import Code, braced, defines, string_literal
from rushlight.sdk.library import MOST_BYTES


def _enum(prefix: str, numbers: Mapping[str, int]) -> str:
    return f"enum {braced(f'{prefix}_{name.upper()} = {int(n)}' for name, n in numbers.items())};"


def _numbered(names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names)}


def _form_number(operation: str, result: DType, operand: DType) -> int:
    return mappers.FORMS.index((operation, routines.Form(result, (operand,))))


def constants() -> str:
    """All that core.h needs before it."""
    sizes = [name.split("::")[1].split(".")[0] for name in steps.SIZE_OPERATORS.values()]
    fields = {
        f"{name}_{field.lstrip('#?')}": position
        for name, own in routines.STRUCTURE.items()
        for position, field in enumerate(own)
    }
    operators = _numbered([*sizes, *steps.STEP_OPERATORS])
    enums = [
        _enum("RL", {str(dtype): code for dtype, code in CODE_OF_DTYPE.items()}),
        _enum("RL", {**OPCODES, **fields}),
        _enum("RL", steps.Kind.__members__),
        _enum("RL_CODE", {opcode.name: opcode for opcode in STORED_OPCODES.values()}),
        _enum("RL_TERM", {name: n for name, n in vars(TermKind).items() if name[0] != "_"}),
        _enum("RL_SIZE", _numbered(sizes)),
        _enum("RL_STEP", {name: operators[name] for name in steps.STEP_OPERATORS}),
    ]
    numbers = defines(
        RL_AREA=routines.AREA,
        RL_GROUP=routines.GROUP,
        RL_ABSENT=routines.ABSENT,
        RL_FIRST_OPERATION=routines.FIRST_OPERATION,
        RL_LINE_BYTES=len(routines.pack("row", FLOAT32, ())),
        RL_FORM_COUNT=len(mappers.FORMS),
        RL_COMBINER_COUNT=len(mappers.COMBINATIONS),
        RL_WIDENING_FORM=_form_number("cast", FLOAT32, FLOAT16),
        RL_SIZE_OPERATION_COUNT=len(sizes),
        RL_OPERATOR_COUNT=len(operators),
        RL_STEP_FUNCTIONS=", ".join(f"step_{name}" for name in steps.STEP_OPERATORS),
        RL_MOST_AXES=steps.MOST_AXES,
        RL_WIDEST_HEAD=steps.WIDEST_HEAD,
        RL_OVER_READ_BYTES=steps.OVER_READ_BYTES,
        RL_MOST_BYTES=f"INT64_C({MOST_BYTES})",
        RL_MOST_VALUES=verifier.MAX_COUNT,
        RL_MOST_FRAME_VALUES=16 * verifier.MAX_COUNT,
        RL_MOST_CALL_DEPTH=verifier.MAX_CALL_DEPTH,
        RL_LEAST_TASK_WORK=kernel.LEAST_TASK_WORK,
        RL_MOST_TASKS=kernel.MOST_TASKS,
        RL_SORTING_COST=sorting.SORTING_COST,
        RL_RUNNING_EXTREME_COST=sorting.RUNNING_EXTREME_COST,
        RL_FEW_QUERIES=policies.FEW_QUERIES,
        RL_MOST_WINOGRAD_COST=policies.MOST_WINOGRAD_COST,
        RL_LEAST_DENSITY=policies.LEAST_DENSITY,
        RL_SAMPLE_RUNS=policies.SAMPLE_RUNS,
        RL_SAMPLE_RUN=policies.SAMPLE_RUN,
        RL_DEPTHWISE_KINDS=len(templates.DEPTHWISE_SHAPES) + 1,
    )
    return "\n".join([*enums, numbers])


def tables() -> str:
    """What the core's own files look things up in."""
    code = Code()
    code.array(
        "static const uint8_t RL_SIZE_OF",
        (f"[{n}] = {x.itemsize}" for x, n in CODE_OF_DTYPE.items()),
    )
    code.array("static const char *const RL_SIZE_SIGNS", map(string_literal, steps.SIZE_OPERATORS))
    code.line(
        "static const int64_t RL_DEPTHWISE_SHAPES[][2] = "
        + braced(map(braced, templates.DEPTHWISE_SHAPES))
        + ";"
    )
    counts = braced(map(len, routines.STRUCTURE.values()))
    code.line(f"static const uint8_t RL_FIELD_COUNTS[RL_FIRST_OPERATION] = {counts};")
    _write_forms(code)
    _write_operators(code)
    return str(code)


def _write_forms(code: Code) -> None:
    code.line("typedef struct rl_form { uint8_t opcode, result, arity, operands[3]; } rl_form;")
    rows = (
        braced(
            [
                OPCODES[name],
                CODE_OF_DTYPE[result],
                len(operands),
                braced(map(CODE_OF_DTYPE.get, operands)),
            ]
        )
        for name, (result, operands) in mappers.FORMS
    )
    code.array("static const rl_form RL_FORMS", rows)
    copies = {dtype.itemsize: _form_number("bitcast", dtype, dtype) for dtype in routines.REAL}
    code.array(
        "static const int32_t RL_COPYING_FORMS", (f"[{size}] = {n}" for size, n in copies.items())
    )
    code.lines(mappers.run_up(*combination) for combination in mappers.COMBINATIONS)
    rows = (
        braced([OPCODES[name], CODE_OF_DTYPE[dtype], f"rl_run_up_{name}_{dtype}"])
        for name, dtype in mappers.COMBINATIONS
    )
    code.array(
        "static const struct { int32_t opcode, dtype; rl_run_up *run_up; } RL_COMBINERS", rows
    )


def _write_operators(code: Code) -> None:
    """Each step's arguments get a struct, which lies over them on the stack."""
    most = max(len(step.arguments) for step in steps.STEP_OPERATORS.values())
    with code.block("struct rl_operator_spec"):
        code.line("const char *name;")
        code.line(f"uint8_t argument_count, result_count, kinds[{most}];")
    code.line(";\ntypedef struct rl_operator_spec rl_operator_spec;")
    rows = [braced([string_literal(name), 2, 1, "{0}"]) for name in steps.SIZE_OPERATORS.values()]
    for name, step in steps.STEP_OPERATORS.items():
        row, kinds = steps.row_of(name), braced(map(int, step.arguments.values() or [0]))
        rows.append(braced([string_literal(row.name), row.argument_count, row.result_count, kinds]))
        if step.arguments:
            code.line(
                f"typedef struct {{ rl_value {', '.join(step.arguments)}; }} rl_{name}_arguments;"
            )
    code.array("static const rl_operator_spec RL_OPERATORS", rows)
