"""The operators that a region's step function may call. docs/steps.md gives their meaning.

The core's tables are generated from these. To change one, see docs/compatibility.md.
"""

from enum import IntEnum
from typing import NamedTuple

from rushlight.format.program import Operator, Signature
from rushlight.format.sizes import symbols_in

PORTABLE = "portable"
MOST_AXES = 4
"""Of a product's rows, and of its batches."""
WIDEST_HEAD = 512
OVER_READ_BYTES = 128
"""An object's tensors have this much room after them, as kernel libraries read whole vectors."""

SIZE_OPERATORS = {
    "+": "aten::add.int",
    "*": "aten::mul.int",
    "//": "aten::floordiv.int",
    "%": "aten::remainder.int",
    "min": "prim::min.int",
    "max": "prim::max.int",
}
"""For each operation of a formula, the operator that does it in bytecode."""


class Kind(IntEnum):
    """Of an argument."""

    NOTHING = 0
    INTEGER = 1
    FLOAT = 2
    TEXT = 3
    ROUTINE = 4
    BUFFER = 5
    INTEGERS = 6
    BUFFERS = 7
    OPTIONAL_ROUTINE = 8


class StepOperator(NamedTuple):
    arguments: dict[str, Kind]
    gives_result: bool = False


def _integers(names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), Kind.INTEGER)


def _buffers(names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), Kind.BUFFER)


_ROUTINE = {"routine": Kind.ROUTINE, "buffers": Kind.BUFFERS, "sizes": Kind.INTEGERS}
_PRODUCT = {
    **_ROUTINE,
    **_buffers("left right"),
    **_integers("left_start right_start depth columns"),
    "batches": Kind.INTEGERS,
    "axes": Kind.INTEGERS,
}
_BYTE_PRODUCT = {**_PRODUCT, **_buffers("totals"), **_integers("zero_point")}

STEP_OPERATORS = {
    "allocate": StepOperator(_integers("bytes"), gives_result=True),
    "draw_seed": StepOperator({}, gives_result=True),
    "evaluate": StepOperator(_ROUTINE, gives_result=True),
    "check": StepOperator({**_ROUTINE, "extents": Kind.INTEGERS, "message": Kind.TEXT}),
    "nest": StepOperator({**_ROUTINE, "extents": Kind.INTEGERS, **_integers("independent")}),
    "sort": StepOperator(
        {
            **_buffers("values skipped positions"),
            **_integers("rows length kept dtype is_descending"),
        }
    ),
    "running_extreme": StepOperator(
        {**_buffers("values extremes positions"), **_integers("rows length dtype is_least")}
    ),
    "fourier": StepOperator(
        {**_buffers("source target"), **_integers("outer length inner dtype is_real is_inverse")}
    ),
    "product": StepOperator({**_PRODUCT, **_integers("dtype may_skip_zeros")}),
    "half_product": StepOperator({**_PRODUCT, **_integers("may_skip_zeros")}),
    "byte_product": StepOperator(_BYTE_PRODUCT),
    "whole_byte_product": StepOperator(_BYTE_PRODUCT),
    "block_product": StepOperator(
        {
            **_ROUTINE,
            **_buffers("left right scales"),
            **_integers("rows blocks columns bits left_start right_start scales_start"),
        }
    ),
    "bounded_product": StepOperator(
        {
            **_ROUTINE,
            **_buffers("left right"),
            **_integers("rows blocks columns left_start right_start"),
        }
    ),
    "depthwise": StepOperator(
        {
            **_ROUTINE,
            **_buffers("source weights"),
            **_integers("start channels dtype"),
            "axes": Kind.INTEGERS,
        }
    ),
    "band": StepOperator(_integers("steps")),
    "attend": StepOperator(
        {
            **_ROUTINE,
            "routine": Kind.OPTIONAL_ROUTINE,
            **_buffers("query key value result"),
            **dict.fromkeys(("starts", "steps", "batches"), Kind.INTEGERS),
            **_integers("queries keys depth features lead gives_nan"),
            "scale": Kind.FLOAT,
            **_buffers("key_scales value_scales"),
            **_integers("dtype"),
        }
    ),
    "call_object": StepOperator(
        {
            **_integers("number"),
            "buffers": Kind.BUFFERS,
            "sizes": Kind.INTEGERS,
            "message": Kind.TEXT,
        }
    ),
}


def row_of(name: str) -> Operator:
    step = STEP_OPERATORS[name]
    return Operator(f"rushlight::{name}", len(step.arguments), int(step.gives_result))


def placed_outputs(signature: Signature) -> list[int]:
    """Those whose shapes are known only after a call, so that the kernel finds their memory."""
    return [
        index
        for index, spec in enumerate(signature.outputs)
        if any(symbols_in(size).intersection(signature.discovered) for size in spec.shape)
    ]


def counts_of(signature: Signature) -> tuple[int, int]:
    """How many values a region's step function takes, and how many it returns."""
    placed = len(placed_outputs(signature))
    given = len(signature.inputs) + len(signature.symbols) + len(signature.outputs) - placed
    return given, placed + len(signature.discovered)
