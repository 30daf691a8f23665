"""Removes nodes that nothing reads and that have no effect."""

from collections.abc import Iterable

from rushlight.compiler.ir.effects import has_effect
from rushlight.compiler.ir.graph import Block, Module, Value


def remove_dead_code(module: Module) -> None:
    for method in module.methods:
        sweep(method.body, method.updates.values())


def sweep(block: Block, also_needed: Iterable[Value] = ()) -> None:
    needed = set(Block(results=[*block.results, *also_needed]).given())
    kept = []
    for node in reversed(block.nodes):
        if has_effect(node) or not needed.isdisjoint(node.defines()):
            for inner in node.nested:
                sweep(inner)
            needed.update(node.reads())
            kept.append(node)
    block.nodes = kept[::-1]
