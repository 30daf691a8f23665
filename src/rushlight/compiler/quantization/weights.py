"""Finds the weights that a mode can narrow, and measures what narrowing one loses."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from rushlight.compiler.ir.builder import count_uses
from rushlight.compiler.ir.graph import Constant, Module, Node
from rushlight.compiler.ir.operators import Embedding, GroupedLinear, Layer, Operator
from rushlight.compiler.quantization.options import Quantization
from rushlight.format.dtypes import FLOAT32


class Loss(NamedTuple):
    """What quantising did to one weight."""

    layer: str
    form: str
    error: float
    """Of the layer's result, as a share of its root mean square."""


def find_weights(
    module: Module, options: Quantization, suits: Callable[[Node, Constant], bool]
) -> dict[Constant, list[Node]]:
    """Each weight with its readers. One that anything else reads would be stored twice."""
    readers: defaultdict[Constant, list[Node]] = defaultdict(list)
    for node in (x for each in module.methods if not each.stays_float for x in each.body.walk()):
        match Operator.of(node):
            case (
                Layer(_, Constant() as weight)
                | GroupedLinear(_, Constant() as weight)
                | Embedding(Constant() as weight)
            ):
                can_narrow = weight.dtype == FLOAT32 and weight.rank >= 2
                if can_narrow and suits(node, weight) and not options.keeps(node):
                    readers[weight].append(node)
    uses = count_uses(module)
    return {
        weight: nodes
        for weight, nodes in readers.items()
        if len(nodes) == uses[weight] and weight.rows.size > 1 and math.isfinite(weight.peak)
        if name_of(weight, nodes) not in options.spared
    }


def name_of(weight: Constant, readers: list[Node]) -> str:
    return readers[0].origin.module or weight.name or readers[0].op
