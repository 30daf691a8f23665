"""A picture of each arena: time runs to the right, and addresses upwards."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from rushlight.cli.page.markup import Html, tag
from rushlight.cli.samples import choose_symbols
from rushlight.cli.terminal import with_unit
from rushlight.errors import InputError
from rushlight.format.bytecode import interpreted_functions
from rushlight.format.program import MemoryPlan, Method, ProgramFile
from rushlight.format.sizes import evaluate


def memory_plans(program: ProgramFile, method: Method) -> Iterator[Html]:
    reached = interpreted_functions(program, [method.function], lambda _: False)
    for handle in filter(None, (program.functions[index].handle for index in reached)):
        if handle.memory.allocations:
            yield tag("h3", f"Memory of {handle.kernel.method} on {handle.backend}")
            try:
                yield from _draw(handle.memory, choose_symbols(method))
            except (InputError, KeyError, ZeroDivisionError):
                yield tag("p", "Its sizes depend on the inputs.")


def _draw(plan: MemoryPlan, symbols: Mapping[str, int]) -> Iterator[Html]:
    sizes = [max(evaluate(each.size, symbols), 0) for each in plan.allocations]
    slots: defaultdict[int, int] = defaultdict(int)
    for each, size in zip(plan.allocations, sizes, strict=True):
        slots[each.slot] = max(slots[each.slot], size)
    starts = dict(zip(slots, accumulate(slots.values(), initial=0), strict=False))
    total, steps = sum(slots.values()), max(max(each.last for each in plan.allocations) + 1, 1)
    boxes = (
        tag(
            "rect",
            tag("title", f"{with_unit(size, 'B')}, steps {each.first} to {each.last}"),
            x=f"{each.first / steps:.3%}",
            y=f"{1 - (starts[each.slot] + size) / (total or 1):.3%}",
            width=f"{(each.last + 1 - each.first) / steps:.3%}",
            height=f"{size / (total or 1):.3%}",
        )
        for each, size in zip(plan.allocations, sizes, strict=True)
    )
    at = "".join(f", at {name} = {value}" for name, value in symbols.items())
    shared = f"{len(sizes)} tensors of {with_unit(sum(sizes), 'B')} in all"
    yield tag("p", f"{shared} share {with_unit(total, 'B')}{at}. Time runs to the right.")
    yield tag("svg", *boxes, class_="memory")
