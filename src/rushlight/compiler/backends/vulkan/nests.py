"""Shaders for loop nests and checks."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from rushlight.compiler.backends.vulkan.shader import LANE, THREADS, Shader, quad_of
from rushlight.compiler.backends.vulkan.spelling import WIDE, type_of
from rushlight.compiler.ir.symbolic import Dim, Symbol, ceil_divide, hint, prod
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.fields import reduce_over
from rushlight.compiler.loops.indices import (
    Indices,
    extent_of,
    flatten_index,
    is_multiple,
    positions_of,
    variable,
)
from rushlight.compiler.loops.scalars import Load, Reduce, Scalar, branch, load
from rushlight.compiler.loops.schedule import computed_first, outer_reductions, replace_part
from rushlight.compiler.loops.steps import Check, Nest, Step, Store
from rushlight.compiler.loops.templates.steps import Depthwise
from rushlight.format.dtypes import FLOAT32
from rushlight.format.layouts import PANEL_WIDTH

_EVERY_INVOCATION = "int(gl_GlobalInvocationID.x)", f"int(gl_NumWorkGroups.x) * {THREADS}"
EVERY_GROUP = "int(gl_WorkGroupID.x)", "int(gl_NumWorkGroups.x)"
# A reduction is worth a workgroup if its row has this many terms, or a lone result that many.
_TERMS_FOR_A_ROW, _TERMS_FOR_A_RESULT = 16, 256
_ENOUGH_RESULTS = 1 << 15
_ENOUGH_ROWS, _LONG_ROW = 32, 1 << 13
_FOLDERS = 8


def depthwise_nest(step: Depthwise) -> Nest:
    sample, channel, *pixel = positions_of(step.variables)
    taps = step.window.taps

    def term(tap: Indices) -> Scalar:
        source, exists = step.window.source(tuple(pixel), tap)
        row = channel // PANEL_WIDTH * prod(taps) + flatten_index(tap, taps)
        weight = load(step.weights, row * PANEL_WIDTH + channel % PANEL_WIDTH).to(FLOAT32)
        return branch(exists, step.source[(sample, channel, *source)], 0) * weight

    value, total = step.store.value, reduce_over("add", taps, term)
    for part in value.walk():
        if isinstance(part, Load) and part.buffer.home is Home.ACCUMULATOR:
            value = replace_part(value, part, total)
    variables = (step.variables[0], *step.variables[2:], step.variables[1])
    return Nest(variables, replace(step.store, value=value), len(variables), label=step.label)


def with_one_kind_of_row(nest: Nest) -> list[Step]:
    """Computes beforehand the reductions that a workgroup of the nest could not share."""
    depths = {r: _depth(r, nest) for r in _shallow_reductions(nest)}
    for reduction, depth in depths.items():
        rows, row = (
            hint(_count(part)) for part in (nest.variables[:depth], nest.variables[depth:])
        )
        if depth < max(depths.values()) or (rows < _ENOUGH_ROWS and row > _LONG_ROW):
            earlier, store = computed_first(reduction, nest.variables, nest.store)
            nests = [s for s in (*earlier, replace(nest, store=store)) if isinstance(s, Nest)]
            return [s for n in nests for s in with_one_kind_of_row(replace(n, label=nest.label))]
    return [nest]


def _count(variables: tuple[Symbol, ...]) -> Dim:
    return prod(map(extent_of, variables))


def _depth(reduction: Reduce, nest: Nest) -> int:
    return max((k + 1 for k, v in enumerate(nest.variables) if v in reduction.symbols), default=0)


def _terms(part: Scalar) -> int:
    return (
        max(hint(part.stop - part.start), 1) * _terms(part.body) if isinstance(part, Reduce) else 1
    )


def _is_plain(nest: Nest) -> bool:
    return nest.independent == len(nest.variables) and not nest.store.lookups


def _shallow_reductions(nest: Nest) -> list[Reduce]:
    """The long ones that several results have in common."""
    found = outer_reductions(nest.store.value) if _is_plain(nest) else ()
    return [
        r for r in found if _depth(r, nest) < len(nest.variables) and _terms(r) >= _TERMS_FOR_A_ROW
    ]


def write_nest(nest: Nest, shader: Shader) -> None:
    shared = _shallow_reductions(nest)
    if not shared and _is_plain(nest) and hint(_count(nest.variables)) < _ENOUGH_RESULTS:
        shared = [r for r in outer_reductions(nest.store.value) if _terms(r) >= _TERMS_FOR_A_RESULT]
    if shared:
        _write_rows(nest, shared, shader)
        return
    variables, store = nest.variables[: nest.independent], nest.store
    if variables and _is_plain(nest):
        last, store = in_quads(variables[-1], store)
        variables = (*variables[:-1], last)
    shader.extents = (ceil_divide(_count(variables), THREADS),)
    with shader.spread(variables, *_EVERY_INVOCATION), ExitStack() as loops:
        for symbol in nest.variables[nest.independent :]:
            loops.enter_context(shader.repeating(extent_of(symbol)))
            loops.enter_context(shader.loop(symbol))
        shader.store(store)


def in_quads(symbol: Symbol, store: Store) -> tuple[Symbol, Store]:
    """The store for four steps of the symbol at once, if those write one aligned run."""
    if is_multiple(extent_of(symbol), 4) and symbol not in store.condition.symbols:
        quad = variable(extent_of(symbol) // 4)
        widened = store.substitute({symbol: quad.dim * 4 + LANE.dim})
        if quad_of(widened.target) is not None:
            return quad, widened
    return symbol, store


def _write_rows(nest: Nest, reductions: list[Reduce], shader: Shader) -> None:
    """A workgroup takes a row. It shares each reduction, and then the row's results."""
    depth = max(_depth(reduction, nest) for reduction in reductions)
    outer, inner, store = nest.variables[:depth], nest.variables[depth:], nest.store
    shader.threads = THREADS if max(map(_terms, reductions)) > THREADS else THREADS // 4
    shader.extents = (_count(outer),)
    with shader.spread(outer, *EVERY_GROUP):
        for reduction in reductions:
            shader.know(reduction, [_share(reduction, shader)])
        with (
            shader.repeating(_count(inner) // shader.threads + 1),
            shader.spread(inner, "thread", shader.threads),
        ):
            shader.store(store)


def _share(reduction: Reduce, shader: Shader) -> str:
    """Through shared memory in two rounds, which assumes nothing about subgroups."""
    kind, combine = type_of(reduction), partial(shader.combined, reduction)
    parts, folded = shader.code.fresh("parts"), shader.code.fresh("folded")
    shader.declarations.append(f"shared {kind} {parts}[{shader.threads}], {folded}[{_FOLDERS}];")
    (total,) = shader.reduce(reduction, shared_by=shader.threads)
    shader.line(f"{parts}[thread] = {total};")
    shader.line("barrier();")
    with shader.block(f"if (thread < {_FOLDERS})"):
        with shader.block(f"for (int k = {_FOLDERS}; k < {shader.threads}; k += {_FOLDERS})"):
            shader.line(f"{total} = {combine(total, f'{parts}[thread + k]')};")
        shader.line(f"{folded}[thread] = {total};")
    shader.line("barrier();")
    shader.line(f"{total} = {folded}[0];")
    shader.line(f"for (int k = 1; k < {_FOLDERS}; k++) {total} = {combine(total, f'{folded}[k]')};")
    return total


def write_check(check: Check, code: int, status: Buffer, shader: Shader) -> None:
    """The first invocation to fail records its code and details."""
    shader.extents = (ceil_divide(_count(check.variables), THREADS),)
    with shader.spread(check.variables, *_EVERY_INVOCATION):
        holds, words = shader.scalar(check.holds), shader.accessor("atomic", status)
        with shader.block(f"if (!{holds} && atomicCompSwap({words}[0], 0u, {code}u) == 0u)"):
            for position, detail in enumerate(check.details):
                name = shader.define(WIDE, "detail", shader.typed(detail, WIDE)[0])
                for offset, part in enumerate("xy", start=1 + 2 * position):
                    shader.line(f"{words}[{offset}] = {name}.{part};")
