"""The kernels of a routine's instructions, spelled as a model's own code spells each operation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np

from rushlight.compiler.backends.native import spelling
from rushlight.compiler.backends.native.nests import cost_of
from rushlight.compiler.backends.native.spelling import VECTOR_COMBINERS, c_type
from rushlight.compiler.loops.activations import ACTIVATIONS, as_activation
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.scalars import Combine, Const, Load, Op, Scalar, identity_of
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType
from rushlight.format.levels import Level
from rushlight.format.routines import COMBINERS, GROUP, OPERATIONS, Form
from rushlight.sdk.code import Code, braced

_IN_VECTORS = ("exp", "erf", "tanh", "sqrt", *ACTIVATIONS)
_DIVISIONS = ("floor_divide", "modulo", "div", "fmod")
_LIGHT = {*"cast bitcast where add sub mul max min neg abs lt le eq ne and or xor not".split()}
_LIGHT_ON_FLOATS = {*"div floor ceil rint trunc copysign round_to_bfloat16 encode decode".split()}
_COMMON = {BOOL, UINT8, INT64, FLOAT16, FLOAT32}
_PRAGMA = "#pragma clang loop unroll(disable)"
_MAP = "const rl_view *views, int64_t rows, int64_t columns, int32_t repeated"
_NUMBERED_MAP, _ARGUMENTS = f"{_MAP}, int32_t number", "views, rows, columns, repeated"
_FOLD = "void *totals, rl_view terms, int64_t rows, int64_t columns"
_NOT_EMPTY = "if (rows <= 0 || columns <= 0) __builtin_unreachable();"
_POINTERS = "outs", "as", "bs", "cs"


@dataclass(frozen=True)
class Mapper:
    """One case of an rl_map. Those that only move bytes are named for their size, and shared."""

    operation: str
    form: Form
    is_plain: bool = False
    """Whether it goes one element at a time, in the least code."""

    @staticmethod
    def of(operation: str, form: Form) -> "Mapper":
        if operation in ("where", "bitcast"):
            bits = np.dtype(f"u{form.result.itemsize}")
            form = Form(bits, (BOOL, bits, bits) if operation == "where" else (bits,))
        return Mapper(operation, form)

    @property
    def name(self) -> str:
        return f"rl_map_{self.operation}_{self.form.operands[-1]}_{self.form.result}"

    @property
    def is_hot(self) -> bool:
        """Whether it repays a version for each level. The rest are plain."""
        types = {self.form.result, *self.form.operands}
        if self.operation == "bitcast" or self._divides_integers:
            return True
        if self.operation == "where":
            return self.form.result.itemsize != 2
        if FLOAT32 in types and self.operation in (*_IN_VECTORS, *_LIGHT_ON_FLOATS):
            return True
        is_widening = self.operation == "cast" and types in ({FLOAT32, FLOAT64}, {INT32, INT64})
        return is_widening or (self.operation in _LIGHT and types <= _COMMON)

    @property
    def variants(self) -> tuple[int, ...]:
        """The sets of operands that may be one element for a whole row."""
        arity = len(self.form.operands)
        if self.is_plain:
            return (0,)
        if arity == 3:
            by_row = (1, 3, 5) if self.gives_words else ()
            return (0, 2, 4, 6, *by_row) if self.operation == "where" else (0, 6)
        if arity == 2:
            return (0, 2) if self._divides_integers or self.operation in ACTIVATIONS else (0, 1, 2)
        return (0, 1) if self.operation == "bitcast" else (0,)

    @property
    def gives_words(self) -> bool:
        return self.form.result.itemsize == FLOAT32.itemsize

    def row(self, number: int) -> str:
        """Its rl_mapper."""
        bits = sum(1 << variant for variant in self.variants)
        return braced([number, bits, cost_of(self._value, ()) - 1 - len(self._operands)])

    def on(self, level: Level) -> "Mapper":
        """An outdated level has vectors only for copying, and the commonest work on floats."""
        is_float = {self.form.result, *self.form.operands} == {FLOAT32}
        is_common = self.operation in (*_IN_VECTORS, "add", "sub", "mul", "max")
        is_needed = (is_float and is_common) or self.operation == "bitcast"
        return replace(self, is_plain=level.is_outdated and not is_needed)

    def source(self, name: str) -> str:
        code = Code()
        with code.block(f"RL_APART void {name}({_MAP})"):
            code.line(_NOT_EMPTY)
            names = ", ".join(f"view{n} = views[{n}]" for n in range(1 + len(self.form.operands)))
            code.line(f"const rl_view {names};")
            for variant in self.variants:
                with code.block(f"if (repeated == {variant})"):
                    if self._has_half_groups:
                        with code.block(f"if (columns <= {GROUP // 2})"):
                            self._write_rows(code, variant, GROUP // 2)
                            code.line("return;")
                    self._write_rows(code, variant)
        return str(code)

    def write_plain_row(self, code: Code) -> None:
        self._point_at(code, "view{0}.data")
        self._write_singly(code, 0)

    @property
    def _divides_integers(self) -> bool:
        return self.operation in _DIVISIONS and self.form.result == INT64

    @property
    def _has_half_groups(self) -> bool:
        """Narrow rows are common enough, for these, to repay loops of their own."""
        return self.gives_words and self.operation in ("where", "add", "sub", "mul")

    @cached_property
    def _operands(self) -> tuple[Scalar, ...]:
        return tuple(Load(Buffer(dtype, 1), 0) for dtype in self.form.operands)

    @property
    def _value(self) -> Scalar:
        if self.operation in ACTIVATIONS:
            return ACTIVATIONS[self.operation](*self._operands)
        return Op(self.operation, self.form.result, self._operands)

    def _point_at(self, code: Code, address: str) -> None:
        for n, dtype in enumerate((self.form.result, *self.form.operands)):
            code.line(f"{c_type(dtype)} *const {_POINTERS[n]} = (void *)({address.format(n)});")

    def _write_rows(self, code: Code, variant: int, group: int = GROUP) -> None:
        code.line(_PRAGMA)
        with code.block("for (int64_t row = 0; row < rows; row++)"):
            self._point_at(code, "view{0}.data + row * view{0}.stride")
            if self.operation in _IN_VECTORS:
                self._write_vectors(code, variant)
            elif self._divides_integers:
                step, gives_rest = int(variant == 0), int(self.operation in ("modulo", "fmod"))
                quickly = f"rl_divide_naturals(outs, as, bs, {step}, columns, {gives_rest})"
                code.line(f"if ({quickly}) continue;")
                self._write_singly(code, variant)
            elif self.operation == "cast" and self.form == Form(INT64, (FLOAT32,)):
                code.line("if (rl_truncate_small(outs, as, columns)) continue;")
                self._write_singly(code, variant)
            else:
                self._write_groups(code, variant, group)

    def _write_vectors(self, code: Code, variant: int) -> None:
        names: dict[Scalar, str] = {
            operand: f"rl_splat({name}s[0])" if variant >> n & 1 else f"rl_load({name}s + n)"
            for n, (name, operand) in enumerate(zip("ab", self._operands, strict=False))
        }
        with code.block("for (int64_t n = 0; n < columns; n += RL_LANES)"):
            code.line(f"rl_store(outs + n, {_in_vectors(code, self._value, names)});")

    def _begin_row(self, code: Code, variant: int) -> list[str]:
        """Reads the operands that are repeated, and gives the statements for element `n`."""
        names, varying = list("abc"[: len(self.form.operands)]), []
        for n, (name, dtype) in enumerate(zip(names, self.form.operands, strict=True)):
            start = f"const {c_type(dtype)} {name} = {name}s"
            if variant >> n & 1:
                code.line(f"{start}[0];")
            else:
                varying.append(f"{start}[n];")
        op = Op(self.operation, self.form.result, self._operands)
        value = "a" if self.operation == "bitcast" else spelling.scalar_form(op, names)
        return [*varying, f"outs[n] = {value};"]

    def _write_singly(self, code: Code, variant: int) -> None:
        body = self._begin_row(code, variant)
        code.line(f"{_PRAGMA} vectorize(disable)")
        with code.block("for (int64_t n = 0; n < columns; n++)"):
            code.lines(body)

    def _write_groups(self, code: Code, variant: int, group: int) -> None:
        body = self._begin_row(code, variant)
        code.line(_PRAGMA)
        stop = "columns" if group == GROUP else "1"
        with code.block(f"for (int64_t first = 0; first < {stop}; first += {group})"):
            code.line(
                f"{_PRAGMA} vectorize(assume_safety) vectorize_width({group}) interleave(disable)"
            )
            with code.block(f"for (int64_t lane = 0; lane < {group}; lane++)"):
                code.lines(["const int64_t n = first + lane;", *body])


def _in_vectors(code: Code, value: Scalar, names: dict[Scalar, str]) -> str:
    """Computes it from the operands that have these names, and gives its own."""
    if (found := as_activation(value)) and found[0] in spelling.VECTOR_ACTIVATIONS:
        return f"rl_{found[0]}({', '.join(names[x] for x in found[1])})"
    for part in value.walk():
        if isinstance(part, Const):
            names[part] = f"rl_splat({spelling.literal(part)})"
        elif isinstance(part, Op):
            text = str(spelling.vector_form(part)).format(*map(names.get, part.operands))
            names[part] = code.fresh("v")
            code.line(f"const {spelling.VECTOR_TYPES[part.dtype]} {names[part]} = {text};")
    return names[value]


FORMS = [(name, form) for name, forms in OPERATIONS.items() for form in forms]
_OF_FORMS = [Mapper.of(name, form) for name, form in FORMS]
_HOT = [mapper for mapper in dict.fromkeys(_OF_FORMS) if mapper.is_hot]
_COLD = [mapper for mapper in dict.fromkeys(_OF_FORMS) if not mapper.is_hot]
COMBINATIONS = [(name, dtype) for name, dtypes in COMBINERS.items() for dtype in dtypes]


def _owner(level: Level, is_common: bool) -> Level:
    return level if is_common else level.borrows or level


def hot_mappers(level: Level) -> str:
    """Defines the array `mappers`, and `rl_map_hot`."""
    code, own = Code(), [mapper.on(level) for mapper in _HOT]
    cases, plain = {}, {number: x for number, x in enumerate(own) if x.is_plain}
    for number, mapper in enumerate(own):
        if not mapper.is_plain:
            owner = _owner(level, mapper.gives_words)
            cases[number] = name = f"{mapper.name}_{owner.name}"
            code.line(mapper.source(name) if owner == level else f"void {name}({_MAP});")
    if plain:
        _write_plain(code, "rl_map_plain", plain)
    with code.block(f"static void rl_map_hot({_NUMBERED_MAP})"):
        _write_calls(code, cases, _ARGUMENTS, "rl_map_plain" if plain else "")
    code.array("static const rl_mapper mappers", (x.row(n) for n, x in enumerate(own)))
    return str(code)


def cold_mappers() -> str:
    """With each form's number, which counts through the hot mappers and then these."""
    code, plain = Code(), {n: replace(x, is_plain=True) for n, x in enumerate(_COLD, len(_HOT))}
    assert max(plain) < 256, "a mapper's number is a byte"
    _write_plain(code, "rl_map_cold", plain)
    code.array("static const rl_mapper RL_COLD_MAPPERS", (x.row(n) for n, x in plain.items()))
    code.line(f"enum {{ RL_HOT_MAPPERS = {len(_HOT)} }};")
    numbers = map([*_HOT, *_COLD].index, _OF_FORMS)
    code.line(f"static const uint8_t RL_MAPPER_NUMBERS[] = {braced(numbers)};")
    return str(code)


def _write_calls(code: Code, cases: Mapping[int, str], arguments: str, rest: str = "") -> None:
    with code.block("switch (number)"):
        code.lines(f"case {n}: {name}({arguments}); return;" for n, name in cases.items())
    code.line(f"{rest}({arguments}, number);" if rest else "__builtin_unreachable();")


def _write_plain(code: Code, name: str, plain: Mapping[int, Mapper]) -> None:
    """They share the loop over rows, which would otherwise be half of each."""
    arities = braced(f"[{number}] = {len(x.form.operands)}" for number, x in plain.items())
    with code.block(f"static RL_APART RL_SMALL void {name}({_NUMBERED_MAP})"):
        code.lines([_NOT_EMPTY, "(void)repeated;", f"static const uint8_t arities[] = {arities};"])
        views = range(len(_POINTERS))
        code.lines(f"rl_view view{n} = views[rl_min({n}, arities[number])];" for n in views)
        advance = ", ".join(f"view{n}.data += view{n}.stride" for n in views)
        with code.block(f"for (; rows; rows--, {advance})"), code.block("switch (number)"):
            for number, mapper in plain.items():
                with code.block(f"case {number}:"):
                    mapper.write_plain_row(code)
                    code.line("break;")
            code.line("default: __builtin_unreachable();")


def folds(level: Level) -> str:
    """Defines `rl_fold_by_number`."""
    code, names = Code(), []
    for combine, dtype in COMBINATIONS:
        owner = _owner(level, dtype == FLOAT32)
        names.append(name := f"rl_fold_{combine}_{dtype}_{owner.name}")
        small = "RL_SMALL " * level.is_outdated
        own = f"RL_APART {small}{_fold(name, combine, dtype)}"
        code.line(own if owner == level else f"void {name}({_FOLD});")
    with code.block(f"static void rl_fold_by_number({_FOLD}, int32_t number)"):
        _write_calls(code, dict(enumerate(names)), "totals, terms, rows, columns")
    return str(code)


def run_up(name: str, dtype: DType) -> str:
    kind, combined = c_type(dtype), spelling.scalar_operation(name, dtype, ["own", "term"])
    return f"""\
static void rl_run_up_{name}_{dtype}(void *total, const void *terms, void *totals, int64_t count) {{
  {kind} own = *({kind} *)total;
#pragma clang loop unroll(disable)
  for (int64_t n = 0; n < count; n++) {{
    const {kind} term = ((const {kind} *)terms)[n];
    (({kind} *)totals)[n] = own = {combined};
  }}
  *({kind} *)total = own;
}}"""


def _fold(function: str, name: str, dtype: DType) -> str:
    code, kind = Code(), c_type(dtype)
    with code.block(f"void {function}({_FOLD})"):
        if dtype == FLOAT32:
            (combine,) = (known for known in get_args(Combine) if known == name)
            identity = spelling.literal(identity_of(combine, dtype))
            how = f"{VECTOR_COMBINERS[name]}, {identity}"
            code.line(f"rl_fold_rows_by({how}, totals, terms, rows, columns);")
        else:
            with code.block("for (int64_t row = 0; row < rows; row++)"):
                code.line(f"const {kind} *const line = (void *)(terms.data + row * terms.stride);")
                code.line(f"{kind} total = (({kind} *)totals)[row];")
                code.line(f"{_PRAGMA} interleave(disable)")
                combined = spelling.scalar_operation(name, dtype, ["total", "line[n]"])
                code.line(f"for (int64_t n = 0; n < columns; n++) total = {combined};")
                code.line(f"(({kind} *)totals)[row] = total;")
    return str(code)
