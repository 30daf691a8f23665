"""The kernels of a routine's instructions, spelled as a model's own code spells each operation."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from rushlight.compiler.backends.native import spelling
from rushlight.compiler.backends.native.nests import cost_of
from rushlight.compiler.backends.native.spelling import VECTOR_COMBINERS, c_type
from rushlight.compiler.loops.activations import ACTIVATIONS
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.scalars import Combine, Const, Load, Op, Scalar, identity_of
from rushlight.format.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType
from rushlight.format.routines import COMBINERS, GROUP, OPERATIONS, Form
from rushlight.sdk.code import Code

_IN_VECTORS = ("exp", "erf", "tanh", "sqrt", *ACTIVATIONS)
_DIVISIONS = ("floor_divide", "modulo", "div", "fmod")
_LIGHT = {*"cast bitcast where add sub mul max min neg abs lt le eq ne and or xor not".split()}
_LIGHT_ON_FLOATS = {*"div floor ceil rint trunc copysign round_to_bfloat16 encode decode".split()}
_COMMON = {BOOL, UINT8, INT64, FLOAT16, FLOAT32}
_PRAGMA = "#pragma clang loop unroll(disable)"
_MAP = "const rl_view *views, int64_t rows, int64_t columns, int32_t repeated"


@dataclass(frozen=True)
class Mapper:
    """An rl_map. Those that only move bytes are named for their size, and so are shared."""

    operation: str
    form: Form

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
        """Whether it repays a version for each level. The rest go one element at a time."""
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
        if not self.is_hot:
            return tuple(range(2**arity))
        if arity == 3:
            by_row = (1, 3, 5) if self.form.result.itemsize == FLOAT32.itemsize else ()
            return (0, 2, 4, 6, *by_row) if self.operation == "where" else (0, 6)
        if arity == 2:
            return (0, 2) if self._divides_integers or self.operation in ACTIVATIONS else (0, 1, 2)
        return (0, 1) if self.operation == "bitcast" else (0,)

    @property
    def row(self) -> str:
        """Its rl_mapper."""
        bits = sum(1 << variant for variant in self.variants)
        return f"{{{self.name}, {bits}, {cost_of(self._value, ()) - 1 - len(self._operands)}}}"

    @property
    def signature(self) -> str:
        return f"void {self.name}({_MAP})"

    def source(self) -> str:
        code = Code()
        with code.block(f"{'static ' * self.is_hot}{self.signature}"):
            names = ", ".join(f"view{n} = views[{n}]" for n in range(1 + len(self.form.operands)))
            code.line(f"const rl_view {names};")
            if not self.is_hot:
                self._write_rows(code, None)
            else:
                code.line("__builtin_assume(rows > 0 && columns > 0);")
                for variant in self.variants:
                    with code.block(f"if (repeated == {variant})"):
                        if self._has_half_groups:
                            with code.block(f"if (columns <= {GROUP // 2})"):
                                self._write_rows(code, variant, GROUP // 2)
                                code.line("return;")
                        self._write_rows(code, variant)
        return str(code)

    @property
    def _divides_integers(self) -> bool:
        return self.operation in _DIVISIONS and self.form.result == INT64

    @property
    def _has_half_groups(self) -> bool:
        """Narrow rows are common enough, for these, to repay loops of their own."""
        is_word = self.form.result.itemsize == FLOAT32.itemsize
        return is_word and self.operation in ("where", "add", "sub", "mul")

    @cached_property
    def _operands(self) -> tuple[Scalar, ...]:
        return tuple(Load(Buffer(dtype, 1), 0) for dtype in self.form.operands)

    @property
    def _value(self) -> Scalar:
        if self.operation in ACTIVATIONS:
            return ACTIVATIONS[self.operation](*self._operands)
        return Op(self.operation, self.form.result, self._operands)

    def _write_rows(self, code: Code, variant: int | None, group: int = GROUP) -> None:
        """With no variant, it serves them all."""
        code.line(_PRAGMA)
        with code.block("for (int64_t row = 0; row < rows; row++)"):
            types = map(c_type, (self.form.result, *self.form.operands))
            for n, (kind, name) in enumerate(zip(types, ("outs", "as", "bs", "cs"), strict=False)):
                code.line(f"{kind} *const {name} = (void *)(view{n}.data + row * view{n}.stride);")
            if variant is not None and self.operation in _IN_VECTORS:
                self._write_vectors(code, variant)
            elif variant is not None and self._divides_integers:
                step, gives_rest = int(variant == 0), int(self.operation in ("modulo", "fmod"))
                quickly = f"rl_divide_naturals(outs, as, bs, {step}, columns, {gives_rest})"
                code.line(f"if ({quickly}) continue;")
                self._write_elements(code, None, group)
            else:
                self._write_elements(code, variant, group)

    def _write_vectors(self, code: Code, variant: int) -> None:
        names: dict[Scalar, str] = {
            operand: f"rl_splat({name}s[0])" if variant >> n & 1 else f"rl_load({name}s + n)"
            for n, (name, operand) in enumerate(zip("ab", self._operands, strict=False))
        }
        with code.block("for (int64_t n = 0; n < columns; n += RL_LANES)"):
            for part in self._value.walk():
                if isinstance(part, Const):
                    names[part] = f"rl_splat({spelling.literal(part)})"
                elif isinstance(part, Op):
                    text = str(spelling.vector_form(part)).format(*map(names.get, part.operands))
                    names[part] = code.fresh("v")
                    code.line(f"const {spelling.VECTOR_TYPES[part.dtype]} {names[part]} = {text};")
            code.line(f"rl_store(outs + n, {names[self._value]});")

    def _write_elements(self, code: Code, variant: int | None, group: int) -> None:
        names, varying = list("abc"[: len(self.form.operands)]), []
        for n, (name, dtype) in enumerate(zip(names, self.form.operands, strict=True)):
            start = f"const {c_type(dtype)} {name} = {name}s"
            if variant is None:
                varying.append(f"{start}[repeated >> {n} & 1 ? 0 : n];")
            elif variant >> n & 1:
                code.line(f"{start}[0];")
            else:
                varying.append(f"{start}[n];")
        op = Op(self.operation, self.form.result, self._operands)
        value = "a" if self.operation == "bitcast" else spelling.scalar_form(op, names)
        body = [*varying, f"outs[n] = {value};"]
        if variant is None:
            code.line(f"{_PRAGMA} vectorize(disable)")
            with code.block("for (int64_t n = 0; n < columns; n++)"):
                code.lines(body)
            return
        code.line(_PRAGMA)
        stop = "columns" if group == GROUP else "1"
        with code.block(f"for (int64_t first = 0; first < {stop}; first += {group})"):
            code.line(
                f"{_PRAGMA} vectorize(assume_safety) vectorize_width({group}) interleave(disable)"
            )
            with code.block(f"for (int64_t lane = 0; lane < {group}; lane++)"):
                code.lines(["const int64_t n = first + lane;", *body])


FORMS = [(name, form) for name, forms in OPERATIONS.items() for form in forms]
MAPPERS = [Mapper.of(name, form) for name, form in FORMS]
COMBINATIONS = [(name, dtype) for name, dtypes in COMBINERS.items() for dtype in dtypes]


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


def fold(name: str, dtype: DType) -> str:
    code, kind = Code(), c_type(dtype)
    parameters = "void *totals, rl_view terms, int64_t rows, int64_t columns"
    with code.block(f"static void rl_fold_{name}_{dtype}({parameters})"):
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
