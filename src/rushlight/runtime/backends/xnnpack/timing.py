"""Divides a run's time among a graph's nodes, on which the 2022 library cannot report."""

import math
import timeit
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rushlight.format.program import Weight
from rushlight.format.xnnpack import CONVOLUTIONS, Graph, Kind, Node
from rushlight.runtime.backends.base import Timing
from rushlight.runtime.backends.xnnpack.library import Library
from rushlight.runtime.backends.xnnpack.pool import Pool
from rushlight.runtime.backends.xnnpack.runtime import Runtime
from rushlight.runtime.backends.xnnpack.validation import Shape


def shares_of_nodes(
    library: Library, pool: Pool, graph: Graph, shapes: Sequence[Shape], weights: Sequence[Weight]
) -> list[Timing]:
    """Timings that add up to one second, in proportion to what each node takes when run alone."""
    labels = list(_labels(graph, weights))
    flops = [_flops(node, shapes) for node in graph.nodes]
    counts = [sum(math.prod(shapes[i]) for i in (*n.inputs, n.output)) for n in graph.nodes]
    if any(value.grid for value in graph.values):
        # Bytes cannot be a graph's inputs, so these nodes cannot run alone.
        return [Timing(f"{labels[0]} to {labels[-1]}", "xnnpack", 0, 1, sum(flops), sum(counts))]

    def time_alone(node: Node) -> float:
        inputs = [i for i in dict.fromkeys(node.inputs) if graph.values[i].weight is None]
        alone = replace(graph, nodes=(node,), inputs=tuple(inputs), outputs=(node.output,))
        runtime = Runtime(library, pool, alone, shapes, weights)
        runtime.run([np.ones(shapes[index], np.float32) for index in inputs])
        return min(timeit.repeat(runtime.invoke, number=1, repeat=3))

    times = list(map(time_alone, graph.nodes))
    starts = np.cumsum([0, *times]) / sum(times)
    return [
        Timing(labels[n], "xnnpack", starts[n], starts[n + 1] - starts[n], flops[n], 4 * counts[n])
        for n in range(len(times))
    ]


def _labels(graph: Graph, weights: Sequence[Weight]) -> Iterator[str]:
    """A node is named for the module of its weight, or of the last weight before it."""
    module = ""
    for node in graph.nodes:
        numbers = [graph.values[index].weight for index in node.inputs]
        names = [weights[number].name for number in numbers if number is not None]
        module = names[0].rpartition(".")[0] if names else module
        yield f"{node.kind.name.lower()} {module}".strip()


def _flops(node: Node, shapes: Sequence[Shape]) -> int:
    first, result = shapes[node.inputs[0]], shapes[node.output]
    if node.kind in CONVOLUTIONS:
        image = result if node.kind is Kind.CONVOLUTION else first
        return 2 * math.prod(image) * math.prod(shapes[node.inputs[1]][1:])
    is_product = node.kind in (Kind.FULLY_CONNECTED, Kind.BATCH_MATMUL)
    return math.prod(result) * (2 * first[-1] if is_product else 1)
