"""Gives each input of a C operator a value of its own, as its region's signature needs."""

from rushlight.compiler.ir.builder import blocks_in, clone_of
from rushlight.compiler.ir.graph import Constant, Module, Node, Value
from rushlight.runtime.custom_ops import find_c_operator


def separate_c_operator_inputs(module: Module) -> None:
    for block in blocks_in(module):
        block.nodes = [each for node in block.nodes for each in (*_copy_inputs(node), node)]


def _copy_inputs(node: Node) -> list[Node]:
    kind, copies = find_c_operator(node.op), []
    for position, value in enumerate(node.args[: kind.inputs if kind else 0]):
        is_repeated = any(value is earlier for earlier in node.args[:position])
        if isinstance(value, Value) and (is_repeated or isinstance(value, Constant)):
            copies.append(clone_of(value, node.origin))
            node.args[position] = copies[-1].output
    return copies
