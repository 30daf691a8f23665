"""Gives each input of a C operator a value of its own, as its region's signature needs."""

from rushlight.compiler.ir.builder import blocks_of, clone_of
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.runtime.custom_ops import find_c_operator


def separate_c_operator_inputs(module: Module) -> None:
    for method in module.methods:
        for block in list(blocks_of(method.body)):
            block.nodes = [each for node in block.nodes for each in (*_copy_inputs(node), node)]


def _copy_inputs(node: Node) -> list[Node]:
    kind, copies = find_c_operator(node.op), []
    for position, value in enumerate(node.args[: kind.inputs if kind else 0]):
        is_repeated = isinstance(value, Value) and value in node.args[:position]
        if is_repeated or isinstance(value, Constant):
            copies.append(clone_of(value, node.origin))
            node.args[position] = copies[-1].output
    return copies
