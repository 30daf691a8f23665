"""How C spells each type, constant and operation."""

import math

import numpy as np

from rushlight.compiler.loops.scalars import Const, Op
from rushlight.compiler.loops.writer import ARITHMETIC, BITWISE, EQUALITY, ORDER, Dialect
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, DType

C = Dialect(
    index_type="int64_t",
    definition="const {type} {name} = {value};",
    increment="{}++",
    extremum="rl_{op}({left}, {right})",
    natural_division="({dividend} {op} {divisor})",
)
_ANY_TYPE = ARITHMETIC | BITWISE | EQUALITY | ORDER
_FLOATS = _ANY_TYPE | {
    "div": "{0} / {1}",
    "max": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "min": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "round_to_bfloat16": "rl_round_to_bfloat16({0})",
}
_UNSIGNED = _ANY_TYPE | {
    "div": "{1} == 0 ? 0 : {0} / {1}",
    "fmod": "{1} == 0 ? 0 : {0} % {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "pow": "rl_power({0}, {1})",
    "left_shift": "(uint64_t){1} < {bits} ? (uint64_t){0} << {1} : 0",
    "right_shift": "(uint64_t){1} < {bits} ? {0} >> {1} : 0",
}
_SIGNED = _UNSIGNED | {
    "abs": "{0} < 0 ? -{0} : {0}",
    "div": "{1} == 0 || {1} == -1 ? {0} * {1} : {0} / {1}",
    "fmod": "{1} == 0 || {1} == -1 ? 0 : {0} % {1}",
    "right_shift": "{0} >> ((uint64_t){1} < {bits} ? {1} : {bits} - 1)",
    **{name: f"rl_{name}({{0}}, {{1}})" for name in ("hash", "floor_divide", "modulo")},
}
_BOOLS = _UNSIGNED | {"not": "!{0}", "add": "{0} | {1}"}
_BY_KIND = {"f": _FLOATS, "u": _UNSIGNED, "i": _SIGNED, "b": _BOOLS}

VECTOR_COMBINERS = {"add": "rl_add", "mul": "rl_multiply", "max": "rl_maximum", "min": "rl_minimum"}
_VECTORS = _ANY_TYPE | {
    "div": "{0} / {1}",
    "max": "rl_maximum({0}, {1})",
    "min": "rl_minimum({0}, {1})",
    "where": "rl_select({0}, {1}, {2})",
    **{name: f"rl_{name}({{0}})" for name in ("abs", "exp", "erf", "sqrt", "tanh")},
}
VECTOR_ACTIVATIONS = ("sigmoid", "silu", "gelu")
"""Their own functions are faster than their parts."""
_MASKS = BITWISE | EQUALITY | {"where": "({0} & {1}) | (~{0} & {2})"}
_VECTOR_CASTS = {
    (BOOL, FLOAT32): "rl_select({0}, rl_splat(1), rl_splat(0))",
    (FLOAT32, BOOL): "{0} != 0",
}
VECTOR_TYPES = {FLOAT32: "rl_vector", BOOL: "rl_mask"}


def c_type(dtype: DType) -> str:
    special = {BOOL: "uint8_t", FLOAT16: "rl_half", FLOAT32: "float", FLOAT64: "double"}
    return special.get(dtype) or f"{dtype.name}_t"


def literal(constant: Const) -> str:
    value, dtype = constant.value, constant.dtype
    if dtype == FLOAT16:
        return hex(np.float16(value).view(np.uint16))
    if dtype.kind != "f":
        return _integer_literal(int(value), dtype.itemsize == 8)
    suffix = "f" if dtype == FLOAT32 else ""
    if math.isfinite(value):
        text = str(dtype.type(abs(value))) + suffix
    else:
        text = f'__builtin_nan{suffix}("")' if math.isnan(value) else f"__builtin_inf{suffix}()"
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def _integer_literal(value: int, is_wide: bool) -> str:
    if value == -(2**63):
        return "INT64_MIN"
    suffix = "ull" if value >= 2**63 else "ll" if is_wide else ""
    return f"({value}{suffix})" if value < 0 else f"{value}{suffix}"


def scalar_operation(name: str, dtype: DType, operands: list[str]) -> str:
    """An operation on operands of this dtype."""
    form = _BY_KIND[dtype.kind].get(name)
    if form is not None:
        return form.format(*operands, bits=dtype.itemsize * 8)
    function = "fabs" if name == "abs" else name
    return f"__builtin_{function}{'f' if dtype == FLOAT32 else ''}({', '.join(operands)})"


def scalar_form(op: Op, operands: list[str]) -> str:
    source = op.operands[-1].dtype
    match op.name:
        case "where":
            return "{} ? {} : {}".format(*operands)
        case "bitcast":
            return f"RL_BITCAST({c_type(op.dtype)}, {c_type(source)}, {operands[0]})"
        case "encode" | "decode":
            return f"rl_{op.name}({', '.join(operands)})"
        case "cast":
            return _cast(operands[0], source, op.dtype)
    return scalar_operation(op.name, source, operands)


def _cast(operand: str, source: DType, result: DType) -> str:
    if FLOAT16 in (source, result):
        return f"rl_widen({operand})" if source == FLOAT16 else f"rl_narrow({operand})"
    if result == BOOL:
        return f"{operand} != 0"
    wraps = source.kind == "f" and result.kind != "f" and result.itemsize < 8 and result != INT32
    return f"({c_type(result)}){'(int64_t)' if wraps else ''}{operand}"


def vector_form(op: Op) -> str | None:
    """A format for the operation on whole vectors, or None if it must go lane by lane."""
    source = op.operands[-1].dtype
    if op.name == "cast":
        return _VECTOR_CASTS.get((source, op.dtype))
    return {FLOAT32: _VECTORS, BOOL: _MASKS}.get(source, {}).get(op.name)
