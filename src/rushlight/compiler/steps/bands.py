"""Announces a depthwise convolution with the products that only feed it, or that only it feeds.

The core may then run them together, and never store the tensors between them.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rushlight.compiler.loops.buffers import Buffer, Home
from rushlight.compiler.loops.steps import Allocate, LoweredRegion, Step, Store, walk_steps
from rushlight.compiler.steps.templates import DepthwiseLaunch, Launch, ProductLaunch


@dataclass(eq=False)
class Band(Step):
    """One step to the memory planner, so that none of its results lies over an operand."""

    parts: Sequence[DepthwiseLaunch | ProductLaunch]

    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for part in self.parts for buffer in part.buffers()))


def mark_bands(lowered: LoweredRegion) -> None:
    work = (step for step in walk_steps(lowered.steps) if not isinstance(step, Allocate))
    users = Counter(buffer for step in work for buffer in step.buffers())
    private = {b for b, count in users.items() if count == 2 and b.home is Home.TEMPORARY}
    private -= set(lowered.outputs)

    def passes_on(store: Store, reader: Launch, operand: str) -> bool:
        passed = store.target.buffer
        is_only_operand = passed not in reader.routine.buffers
        return passed in private and passed is reader.arguments[operand] and is_only_operand

    steps = lowered.steps
    chain = [step for step in steps if not isinstance(step, Allocate)]
    taken: set[Step] = set()
    for before, step, after in zip([None, *chain], chain, [*chain[1:], None], strict=False):
        if not isinstance(step, DepthwiseLaunch):
            continue
        parts: list[DepthwiseLaunch | ProductLaunch] = [step]
        if isinstance(before, ProductLaunch) and before not in taken:
            parts[:0] = [before] * passes_on(before.store, step, "source")
        if isinstance(after, ProductLaunch):
            parts += [after] * passes_on(step.store, after.launch, "left")
        result = parts[-1].store.target.buffer
        if len(parts) > 1 and not any(result in part.buffers() for part in parts[:-1]):
            taken.update(parts)
            steps[steps.index(parts[-1])] = Band(parts, label=step.label)
    steps[:] = [step for step in steps if step not in taken]
