"""Shaders for loop nests and checks."""

from contextlib import ExitStack
from functools import partial

from rushlight.compiler.backends.vulkan.shader import EVERY_GROUP, Shader
from rushlight.compiler.backends.vulkan.spelling import WIDE, type_of
from rushlight.compiler.gpu.schedules import THREADS, Checks, Elements, Rows
from rushlight.compiler.loops.indices import count_of, extent_of
from rushlight.compiler.loops.scalars import Reduce

_EVERY_INVOCATION = f"{EVERY_GROUP[0]} * {THREADS} + thread", f"{EVERY_GROUP[1]} * {THREADS}"
_FOLDERS = 8


def write_elements(elements: Elements, shader: Shader) -> None:
    with shader.spread(elements.variables, *_EVERY_INVOCATION), ExitStack() as loops:
        for symbol in elements.serial:
            loops.enter_context(shader.repeating(extent_of(symbol)))
            loops.enter_context(shader.loop(symbol))
        shader.store(elements.store)


def write_rows(rows: Rows, shader: Shader) -> None:
    trips = count_of(rows.inner) // rows.threads + 1
    with shader.spread(rows.outer, *EVERY_GROUP):
        for reduction in rows.reductions:
            shader.know(reduction, [_share(reduction, rows.threads, shader)])
        with shader.repeating(trips), shader.spread(rows.inner, "thread", rows.threads):
            shader.store(rows.store)


def _share(reduction: Reduce, threads: int, shader: Shader) -> str:
    """Through shared memory in two rounds, which assumes nothing about subgroups. A barrier lies
    between each array's reads and its next writes, so all the reductions of a type use one pair.
    """
    kind, combine = type_of(reduction), partial(shader.combined, reduction)
    parts, folded = f"{kind}_parts", f"{kind}_folded"
    shader.declarations.append(f"shared {kind} {parts}[{threads}], {folded}[{_FOLDERS}];")
    (total,) = shader.reduce(reduction, shared_by=threads)
    shader.line(f"{parts}[thread] = {total};")
    shader.line("barrier();")
    with shader.block(f"if (thread < {_FOLDERS})"):
        with shader.block(f"for (int k = {_FOLDERS}; k < {threads}; k += {_FOLDERS})"):
            shader.line(f"{total} = {combine(total, f'{parts}[thread + k]')};")
        shader.line(f"{folded}[thread] = {total};")
    shader.line("barrier();")
    shader.line(f"{total} = {folded}[0];")
    shader.line(f"for (int k = 1; k < {_FOLDERS}; k++) {total} = {combine(total, f'{folded}[k]')};")
    return total


def write_checks(checks: Checks, shader: Shader) -> None:
    with shader.spread(checks.check.variables, *_EVERY_INVOCATION):
        holds, words = shader.scalar(checks.check.holds), shader.accessor("atomic", checks.status)
        is_first = f"atomicCompSwap({words}[0], 0u, {checks.code}u) == 0u"
        with shader.block(f"if (!{holds} && {is_first})"):
            for number, detail in enumerate(checks.check.details):
                name = shader.define(WIDE, "detail", shader.typed(detail, WIDE)[0])
                shader.line(f"{words}[{2 * number + 1}] = {name}.x;")
                shader.line(f"{words}[{2 * number + 2}] = {name}.y;")
