"""How GLSL spells each type, constant and operation, with no float64, no int64 and no bytes."""

import math
import re
from functools import cache
from importlib import resources

import numpy as np

from rushlight.compiler.gpu.limits import Unsupported
from rushlight.compiler.loops.scalars import Branch, Const, Index, Lookup, Op, Scalar, loads_in
from rushlight.compiler.loops.writer import ARITHMETIC, BITWISE, EQUALITY, ORDER, Dialect
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType
from rushlight.format.gpu import INT_LIMIT

WIDE = "uvec2"

GLSL = Dialect(
    index_type="int",
    definition="{type} {name} = {value};",
    increment="{} += 1",
    extremum="{op}({left}, {right})",
    natural_division="int(uint({left}) {op} {divisor})",
)
_NUMBERS = ARITHMETIC | EQUALITY | ORDER
_OWN_FUNCTIONS = """
    acos acosh asin asinh atan atanh cos cosh erf erfc expm1 log log10 log1p log2 round_to_bfloat16
    lgamma sin sinh sqrt tan tanh whole_sqrt
"""
_OWN_PAIRS = "atan2 copysign fmod hypot max min nearest_quotient nextafter pow"
_FORMS = {
    "float": {
        **_NUMBERS,
        **{name: f"{name}({{0}})" for name in "abs ceil exp exp2 floor trunc".split()},
        **{name: f"rl_{name}({{0}})" for name in _OWN_FUNCTIONS.split()},
        **{name: f"rl_{name}({{0}}, {{1}})" for name in _OWN_PAIRS.split()},
        "div": "{0} / {1}",
        "rint": "roundEven({0})",
    },
    "int": {
        **_NUMBERS,
        **BITWISE,
        **{name: f"{name}({{0}}, {{1}})" for name in ("max", "min")},
        "abs": "abs({0})",
        "div": "rl_divide({0}, {1})",
        "fmod": "{0} - rl_divide({0}, {1}) * {1}",
        "left_shift": "uint({1}) < 32u ? {0} << {1} : 0",
        "right_shift": "{0} >> min(uint({1}), 31u)",
    },
    WIDE: {
        **BITWISE,
        **EQUALITY,
        **{name: f"rl_wide_{name}({{0}})" for name in ("abs", "neg")},
        **{name: f"rl_wide_{name}({{0}}, {{1}})" for name in "add div lt mul sub".split()},
        **{name: f"rl_wide_{name}({{0}}, {{1}})" for name in ("left_shift", "right_shift")},
        "le": "!rl_wide_lt({1}, {0})",
        "max": "rl_wide_lt({0}, {1}) ? {1} : {0}",
        "min": "rl_wide_lt({0}, {1}) ? {0} : {1}",
        "fmod": "rl_wide_sub({0}, rl_wide_mul(rl_wide_div({0}, {1}), {1}))",
    },
    "bool": {
        **EQUALITY,
        **dict.fromkeys(("and", "mul", "min"), "{0} && {1}"),
        **dict.fromkeys(("or", "add", "max"), "{0} || {1}"),
        "xor": "{0} != {1}",
        "not": "!{0}",
        "lt": "!{0} && {1}",
        "le": "!{0} || {1}",
    },
}
_CASTS = {
    ("float", WIDE): "rl_float_to_wide({0})",
    (WIDE, "float"): "rl_wide_to_float({0})",
    (WIDE, "int"): "int({0}.x)",
    (WIDE, "bool"): "{0} != uvec2(0)",
    ("int", WIDE): "rl_wide({0})",
    ("bool", WIDE): "uvec2({0}, 0)",
    ("float", "bool"): "{0} != 0.0",
}
_ON_BYTES = {
    "encode": "rl_is_nan({0}) ? 0 : int(clamp(roundEven({0} * {1}) + {2}, 0.0, 255.0))",
    "decode": "(float({0}) - {2}) * {1}",
}
_KEEP_WITHIN_INT = ("lt", "le", "eq", "ne", "min", "max", "where")


def type_for(dtype: DType) -> str:
    return WIDE if dtype == INT64 else {"f": "float", "b": "bool"}.get(dtype.kind, "int")


def type_of(scalar: Scalar) -> str:
    """An int64 is an int where it is a position, a mask or a small constant, and else exact."""
    return "int" if scalar.dtype == INT64 and _fits_int(scalar) else type_for(scalar.dtype)


def _fits_int(scalar: Scalar) -> bool:
    match scalar:
        case Const(value):
            return -INT_LIMIT < value < INT_LIMIT
        case Op("cast", _, (x,)):
            return x.dtype.kind != "f"
        case Op("where" | "min" | "max", _, (*_, a, b)) | Branch(_, a, b):
            return _fits_int(a) and _fits_int(b)
        case Lookup(_, _, body):
            return _fits_int(body)
    return isinstance(scalar, Index)


def _may_be_constant_zero(scalar: Scalar) -> bool:
    match scalar:
        case Const(value):
            return value == 0
        case Op("where", _, (_, a, b)) | Branch(_, a, b):
            return _may_be_constant_zero(a) or _may_be_constant_zero(b)
        case Op():
            # The driver works out whatever depends on no position, size or memory.
            return not scalar.symbols and not loads_in(scalar)
    return False


def _to_hide(op: Op) -> set[int]:
    """The operands from which a driver would foresee a zero, where the result may be NaN."""
    if op.name == "sub":
        return {1} if op.operands[0] is op.operands[1] else set()
    if op.name not in ("mul", "div", "nearest_quotient"):
        return set()
    zeros = {n for n, x in enumerate(op.operands) if _may_be_constant_zero(x)}
    return {0, 1} if op.name != "mul" and 1 in zeros else zeros


def literal(constant: Const) -> str:
    value, kind = constant.value, type_of(constant)
    if kind == "bool":
        return str(bool(value)).lower()
    if kind == WIDE:
        return f"uvec2({int(value) % 2**32}u, {(int(value) >> 32) % 2**32}u)"
    if kind == "int":
        negative = f"(~{~int(value)})" if value == -INT_LIMIT else f"({value})"
        return str(value) if value >= 0 else negative
    with np.errstate(over="ignore"):
        magnitude = str(abs(np.float32(value)))
    text = {"nan": "rl_nan()", "inf": "rl_infinity()"}.get(magnitude, magnitude)
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def convert(text: str, source: str, target: str) -> str:
    return text if source == target else _CASTS.get((source, target), target + "({0})").format(text)


def operation(name: str, kind: str, *operands: str) -> str:
    if name not in _FORMS[kind]:
        raise Unsupported(f"it has no {name} of {'int64' if kind == WIDE else kind}")
    return _FORMS[kind][name].format(*operands)


def form(op: Op, operands: list[str]) -> str:
    """The operation, on operands that each have their own `type_of`."""
    kinds, result = list(map(type_of, op.operands)), type_of(op)
    if op.name == "cast":
        text = convert(operands[0], kinds[0], result)
        return f"rl_round_to_half({text})" if op.dtype == FLOAT16 else wrapped(text, op.dtype)
    if op.name in _ON_BYTES:
        return _ON_BYTES[op.name].format(*operands)
    if op.name == "bitcast":
        if FLOAT32 not in (op.dtype, op.operands[0].dtype) or op.dtype == op.operands[0].dtype:
            raise Unsupported("it reinterprets only the bits of float32")
        return f"{'intBitsToFloat' if result == 'float' else 'floatBitsToInt'}({operands[0]})"
    if op.name == "where":
        sides = (convert(x, k, result) for x, k in zip(operands[1:], kinds[1:], strict=True))
        pattern = "rl_select({}, {}, {})" if result == "float" else "{} ? {} : {}"
        return pattern.format(operands[0], *sides)
    if op.name == "ne" and kinds[0] == "float" and op.operands[0] is op.operands[1]:
        return f"rl_is_nan({operands[0]})"
    if result == "float":
        hidden = _to_hide(op)
        operands = [f"rl_opaque({x})" if n in hidden else x for n, x in enumerate(operands)]
    stays_int = op.name in _KEEP_WITHIN_INT and WIDE not in kinds
    kind = kinds[0] if stays_int else type_for(op.operands[0].dtype)
    converted = (convert(x, own, kind) for x, own in zip(operands, kinds, strict=True))
    return wrapped(operation(op.name, kind, *converted), op.dtype)


def wrapped(text: str, dtype: DType) -> str:
    if dtype.kind == "f" or dtype == BOOL or dtype.itemsize >= 4:
        return text
    bits = 8 * dtype.itemsize
    return f"({text}) & 255" if dtype.kind == "u" else f"bitfieldExtract({text}, 0, {bits})"


@cache
def _functions() -> dict[str, str]:
    source = resources.files(__package__).joinpath("functions.glsl").read_text()
    _, *paragraphs = source.split("\n\n")
    return {re.findall(r"\brl_\w+", text)[0]: text.strip() for text in paragraphs}


def functions_for(code: str) -> list[str]:
    """The definitions that the code needs. Each calls only those above it."""
    needed: list[str] = []
    called = set(re.findall(r"\brl_\w+", code))
    for name, text in reversed(_functions().items()):
        if name in called:
            needed.insert(0, text)
            called.update(re.findall(r"\brl_\w+", text))
    return needed
