"""Plans one arena for a region's temporaries, reusing the memory of those that are dead.

Buffers that are never live together share a slot. A slot is as large as its largest member at the
sizes of the call, so the plan holds for every size and the arena follows the actual ones.
"""

import bisect
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import reduce

from rushlight.compiler.ir.symbolic import Dim, Symbol, hint, maximum, symbols_of, to_size
from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.indices import rounded_up
from rushlight.compiler.loops.scalars import loads_in
from rushlight.compiler.loops.steps import Allocate, LoweredRegion, Repeat, Step, walk_steps
from rushlight.compiler.loops.templates.steps import Either, Product
from rushlight.format.alignment import TENSOR_ALIGNMENT
from rushlight.format.dtypes import UINT8
from rushlight.format.program import Allocation, MemoryPlan

Lifetime = tuple[int, int]
_SCRATCH = Buffer(UINT8, 0)


@dataclass
class Slot:
    buffers: list[Buffer] = field(default_factory=list)
    lifetimes: list[Lifetime] = field(default_factory=list)
    """In order of time."""
    heirs: list[Buffer] = field(default_factory=list)
    """Each takes over the memory of one of the buffers, whose lifetime then covers both."""

    @property
    def nbytes(self) -> Dim:
        sizes = dict.fromkeys(_aligned(buffer.nbytes) for buffer in self.buffers)
        return reduce(maximum, sizes)

    def admit(self, buffer: Buffer, lifetime: Lifetime) -> bool:
        place = bisect.bisect(self.lifetimes, lifetime)
        neighbours = self.lifetimes[max(place - 1, 0) : place + 1]
        if any(first <= lifetime[1] and lifetime[0] <= last for first, last in neighbours):
            return False
        self.lifetimes.insert(place, lifetime)
        self.buffers.insert(place, buffer)
        return True


@dataclass(frozen=True)
class Arena:
    slots: list[Slot]
    blocks: dict[Buffer, int]
    """Buffers whose size is found during the call, each with the number of a block of its own."""

    @property
    def nbytes(self) -> Dim:
        return sum(slot.nbytes for slot in self.slots)

    @property
    def slot_numbers(self) -> dict[Buffer, int]:
        return {b: n for n, slot in enumerate(self.slots) for b in (*slot.buffers, *slot.heirs)}

    def scratch_block(self) -> int:
        """The one that steps work in, each in its turn. The plan has it once it is asked for."""
        return self.blocks.setdefault(_SCRATCH, 1 + len(self.blocks))

    def describe(self) -> MemoryPlan:
        allocations = (
            Allocation(number, to_size(buffer.nbytes), *lifetime)
            for number, slot in enumerate(self.slots)
            for buffer, lifetime in zip(slot.buffers, slot.lifetimes, strict=True)
        )
        return MemoryPlan(to_size(self.nbytes), 1 + len(self.blocks), tuple(allocations))


def plan_memory(lowered: LoweredRegion, known: Set[Symbol]) -> Arena:
    """`known` holds the symbols that have values when the call begins."""
    lifetimes: dict[Buffer, Lifetime] = {}
    end = _trace_lifetimes(lowered.steps, lifetimes, 0)
    for buffer in lowered.outputs:
        lifetimes[buffer] = (lifetimes.get(buffer, (end, end))[0], end)
    temporaries = [buffer for buffer in lifetimes if buffer.home is Home.TEMPORARY]
    late = [buffer for buffer in temporaries if not symbols_of(buffer.count) <= known]
    blocks = {buffer: number for number, buffer in enumerate(late, start=1)}
    planned = {b: lifetimes[b] for b in temporaries if b not in blocks}
    heirs = _heirs(lowered.steps, planned)
    for heir, first in heirs.items():
        planned[first] = planned[first][0], planned.pop(heir)[1]
    slots = arrange(planned).slots
    homes = {buffer: slot for slot in slots for buffer in slot.buffers}
    for heir, first in heirs.items():
        homes[first].heirs.append(heir)
    return Arena(slots, blocks)


def _heirs(steps: Sequence[Step], lifetimes: Mapping[Buffer, Lifetime]) -> dict[Buffer, Buffer]:
    """Products that can write over the residual that they add, which is then already in the cache.

    Each one's result maps to the buffer that first had that memory.
    """
    heirs: dict[Buffer, Buffer] = {}
    outermost, written = set(steps), set[Buffer]()
    for clock, step in enumerate(walk_steps(steps)):
        product = step.product if isinstance(step, Either) else step
        is_first_use = isinstance(product, Product) and product.store.target.buffer not in written
        written.update(() if isinstance(step, Allocate) else step.buffers())
        if not (isinstance(product, Product) and is_first_use and step in outermost):
            continue
        target, end = product.store.target, clock + sum(map(len, step.nested()))
        reads = loads_in(*(x for x in product.scalars() if x is not target))
        for read in (x for x in loads_in(product.store.value) if x.offset == target.offset):
            old, new = read.buffer, target.buffer
            is_alike = (old.dtype, old.nbytes) == (new.dtype, new.nbytes)
            is_only_read = [x for x in reads if x.buffer is old] == [read]
            is_last_read = is_only_read and read is not product.left
            dies_here = old in lifetimes and lifetimes[old][1] == end
            is_fresh = new in lifetimes and new not in heirs and old is not new
            if is_alike and is_last_read and dies_here and is_fresh:
                heirs[new] = heirs.get(old, old)
    return heirs


def arrange(lifetimes: Mapping[Buffer, Lifetime]) -> Arena:
    slots: list[Slot] = []
    for buffer in sorted(lifetimes, key=lambda buffer: -hint(buffer.nbytes)):
        if not any(slot.admit(buffer, lifetimes[buffer]) for slot in slots):
            slots.append(Slot([buffer], [lifetimes[buffer]]))
    return Arena(slots, {})


def _trace_lifetimes(steps: Sequence[Step], lifetimes: dict[Buffer, Lifetime], clock: int) -> int:
    """Records the first and last step that touch each buffer, and returns the time after them."""
    for step in steps:
        start = clock
        for buffer in step.buffers():
            lifetimes[buffer] = (lifetimes.get(buffer, (start, start))[0], start)
        clock += 1
        for body in step.nested():
            clock = _trace_lifetimes(body, lifetimes, clock)
        if isinstance(step, Repeat):
            # The next trip needs again whatever this one took from outside.
            for buffer, (first, last) in lifetimes.items():
                if first <= start <= last:
                    lifetimes[buffer] = (first, clock - 1)
    return clock


def _aligned(nbytes: Dim) -> Dim:
    return rounded_up(nbytes, TENSOR_ALIGNMENT)
