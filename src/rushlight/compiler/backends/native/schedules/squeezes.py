"""Lets a depthwise convolution add up each line of its result, for a mean that follows it.

The mean then reads only those totals, and no core reads another's lines.
"""

from dataclasses import replace
from itertools import pairwise

from rushlight.compiler.backends.native.schedules.depthwise import TotalledDepthwise
from rushlight.compiler.ir.symbolic import Dim, Symbol, is_at_most, prod, symbols_of
from rushlight.compiler.loops.buffers import Buffer
from rushlight.compiler.loops.context import is_whole_buffer
from rushlight.compiler.loops.fields import Field, reduce_over
from rushlight.compiler.loops.indices import (
    channels_last,
    count_of,
    extent_of,
    flatten_index,
    positions_of,
)
from rushlight.compiler.loops.scalars import Load, Reduce, Scalar
from rushlight.compiler.loops.schedule import outer_reductions, replace_part
from rushlight.compiler.loops.steps import Allocate, Nest, Step
from rushlight.compiler.loops.templates.operands import place_of
from rushlight.compiler.loops.templates.steps import Depthwise
from rushlight.format.dtypes import FLOAT32


def total_lines(steps: list[Step]) -> None:
    work = [step for step in steps if not isinstance(step, Allocate)]
    for step, after in pairwise(work):
        if type(step) is not Depthwise or type(after) is not Nest:
            continue
        image = Field(step.variables, step.store.target)
        if (
            image.rank != 4
            or image.dtype != FLOAT32
            or not is_whole_buffer(image, channels_last(4))
        ):
            continue
        for total in outer_reductions(after.store.value):
            if (place := _summed_channel(total, image)) is not None:
                _total_lines(steps, step, after, total, place)
                break


def _total_lines(
    steps: list[Step], step: Depthwise, nest: Nest, total: Reduce, place: tuple[Dim, Dim]
) -> None:
    samples, channels, height, _ = map(extent_of, step.variables)
    buffer = Buffer(FLOAT32, samples * height * channels)
    lines = Field.over(buffer, [samples, channels, height], channels_last(3))
    totalled = TotalledDepthwise(
        **vars(step), totals=place_of(lines[positions_of(step.variables[:3])])
    )
    at = steps.index(step)
    steps[at : at + 1] = [Allocate(buffer), totalled]
    of_lines = reduce_over("add", [height], lambda y: lines[(*place, *y)])
    nest.store = replace(nest.store, value=replace_part(nest.store.value, total, of_lines))


def _summed_channel(total: Reduce, image: Field) -> tuple[Dim, Dim] | None:
    """The sample and the channel, if it adds up just one channel's pixels."""
    variables: list[Symbol] = []
    term: Scalar = total
    while isinstance(term, Reduce) and (term.combine, term.start) == ("add", 0):
        if term.stop != extent_of(term.variable):
            return None
        variables.append(term.variable)
        term = term.body
    _, channels, *space = image.shape
    if not isinstance(term, Load) or term.buffer is not image.buffer:
        return None
    pixel = flatten_index(positions_of(variables), [*map(extent_of, variables)])
    first = term.offset - pixel * channels
    if count_of(variables) != prod(space) or not symbols_of(first).isdisjoint(variables):
        return None
    sample, channel = first // (channels * prod(space)), first % (channels * prod(space))
    return (sample, channel) if is_at_most(channel + 1, channels) else None
