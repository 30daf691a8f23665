"""Runs a model's method for the core, which gives and takes flat lists of tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight.format.dtypes import Array
from rushlight.format.program import Method, Tree, TreeKind
from rushlight.runtime.model import Model
from rushlight.runtime.results import container_of, is_port


def run_ports(model: Model, name: str, inputs: Iterator[Array]) -> list[Array]:
    method = model.program.find_method(name)
    assert method is not None
    result = model.run(name, *arguments_of(method, inputs).values())
    return [np.require(x, requirements=("C", "A")) for x in _outputs(method.result, result)]


def arguments_of(method: Method, inputs: Iterator[Array]) -> dict[str, Any]:
    trees = zip(method.arguments.keys, method.arguments.children, strict=True)
    return {str(name): _argument(tree, inputs) for name, tree in trees}


def _argument(tree: Tree, inputs: Iterator[Array]) -> object:
    if tree.kind == TreeKind.TENSOR:
        return next(inputs)
    if tree.kind == TreeKind.SIZE:
        return next(inputs).item()
    return container_of(tree, [_argument(child, inputs) for child in tree.children])


def _outputs(tree: Tree, result: Any) -> Iterator[object]:
    if is_port(tree):
        yield result
    for position, child in enumerate(tree.children):
        key = tree.keys[position] if tree.kind == TreeKind.DICT else position
        yield from _outputs(child, result[key])
