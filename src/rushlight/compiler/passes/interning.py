"""Makes equal constants one object, across methods, so that each weight is stored once."""

from collections import defaultdict

from rushlight.compiler.ir.builder import count_uses
from rushlight.compiler.ir.graph import Constant, Module, Value


def intern_constants(module: Module) -> None:
    lookalikes: defaultdict[object, list[Constant]] = defaultdict(list)
    for value in count_uses(module):
        if isinstance(value, Constant):
            # A few elements tell most weights apart, and save hashing those that folding replaces.
            first = value.rows[:1] if value.rank else value.data
            lookalikes[value.dtype, value.shape, first.flat[:8].tobytes()].append(value)
    first_with: dict[object, Constant] = {}
    replacements: dict[Value, Value] = {
        constant: first_with.setdefault((constant.digest, constant.layout), constant)
        for group in lookalikes.values()
        if len(group) > 1
        for constant in group
    }
    for method in module.methods:
        method.replace(replacements)
