"""The numbers and tables of steps as C, so that they are stated only in Python."""

from rushlight.compiler.backends.native import kernel, sorting
from rushlight.compiler.backends.native.built_in import mappers, templates
from rushlight.compiler.backends.native.schedules import byte_winograd, image_policies, policies
from rushlight.compiler.loops.templates.quantized import SMALL_SUM
from rushlight.format import routines, steps
from rushlight.format.dtypes import CODE_OF_DTYPE, FLOAT16, FLOAT32, DType
from rushlight.format.packing import SUMMED_STEPS
from rushlight.format.routines import OPCODES
from rushlight.sdk.code import Code, braced, defines
from rushlight.sdk.tables import enum, shared_with_steps

_OF_THE_INTERPRETER = ("allocate", "call_object")


def _form_number(operation: str, result: DType, operand: DType) -> int:
    return mappers.FORMS.index((operation, routines.Form(result, (operand,))))


def constants() -> str:
    """All that core.h needs before it."""
    fields = {
        f"{name}_{field.lstrip('#?')}": position
        for name, own in routines.STRUCTURE.items()
        for position, field in enumerate(own)
    }
    own = (x for x in steps.STEP_OPERATORS if x not in _OF_THE_INTERPRETER)
    numbers = defines(
        RL_AREA=routines.AREA,
        RL_GROUP=routines.GROUP,
        RL_FIRST_OPERATION=routines.FIRST_OPERATION,
        RL_FORM_COUNT=len(mappers.FORMS),
        RL_COMBINER_COUNT=len(mappers.COMBINATIONS),
        RL_WIDENING_FORM=_form_number("cast", FLOAT32, FLOAT16),
        RL_STEP_FUNCTIONS=", ".join(f"[RL_STEP_{x.upper()}] = step_{x}" for x in own),
        RL_MOST_AXES=steps.MOST_AXES,
        RL_WIDEST_HEAD=steps.WIDEST_HEAD,
        RL_LEAST_TASK_WORK=kernel.LEAST_TASK_WORK,
        RL_MOST_TASKS=kernel.MOST_TASKS,
        RL_SORTING_COST=sorting.SORTING_COST,
        RL_RUNNING_EXTREME_COST=sorting.RUNNING_EXTREME_COST,
        RL_SUMMED_STEPS=SUMMED_STEPS,
        RL_SMALL_SUM=SMALL_SUM,
        RL_MOST_BYTE_WINOGRAD_COST=byte_winograd.most_share(has_small_quads=False),
        RL_MOST_QUAD_WINOGRAD_COST=byte_winograd.most_share(has_small_quads=True),
        RL_LEAST_BANDED_BYTES=image_policies.LEAST_BANDED_BYTES,
        RL_MOST_BAND_BYTES=image_policies.MOST_BAND_BYTES,
        RL_MOST_ROUND_LINES=image_policies.MOST_ROUND_LINES,
        RL_RUN_PIXELS=policies.RUN_PIXELS,
        RL_FEW_ROWS=policies.FEW_ROWS,
        RL_FEW_QUERIES=policies.FEW_QUERIES,
        RL_MOST_WINOGRAD_COST=policies.MOST_WINOGRAD_COST,
        RL_LEAST_DENSITY=policies.LEAST_DENSITY,
        RL_SAMPLE_RUNS=policies.SAMPLE_RUNS,
        RL_SAMPLE_RUN=policies.SAMPLE_RUN,
        RL_DEPTHWISE_KINDS=len(templates.DEPTHWISE_SHAPES) + 1,
    )
    return "\n".join([shared_with_steps(), enum("RL", {**OPCODES, **fields}), numbers])


def tables() -> str:
    """What the core's own files look things up in."""
    code = Code()
    code.line(
        "static const int64_t RL_DEPTHWISE_SHAPES[][2] = "
        + braced(map(braced, templates.DEPTHWISE_SHAPES))
        + ";"
    )
    counts = braced(map(len, routines.STRUCTURE.values()))
    code.line(f"static const uint8_t RL_FIELD_COUNTS[RL_FIRST_OPERATION] = {counts};")
    _write_forms(code)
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
