"""What a node does besides computing its outputs, and so what limits moving or merging it."""

from collections.abc import Iterator
from itertools import accumulate

from rushlight.compiler.ir.graph import Method, Node, Value, is_in_place, values_in
from rushlight.compiler.ir.operators import (
    Attention,
    Dropout,
    Loop,
    Operator,
    Permute,
    Select,
    Slice,
    View,
)
from rushlight.format.bytecode import is_built_in

ASSERT = "aten::_assert_async.msg"
CHECK_INDICES = "rushlight::check_indices"
UPLOAD = "rushlight::upload"
DOWNLOAD = "rushlight::download"

TARGET_VIEWS = frozenset({Select.op, Slice.op, Permute.op})
"""The views that an in-place node may write through."""

VIEWS = TARGET_VIEWS | {
    View.op,
    "aten::view.dtype",
    "aten::expand",
    "aten::diagonal",
    "aten::unfold",
    "aten::as_strided",
    "aten::view_as_real",
    "aten::view_as_complex",
}

_RANDOM = frozenset({"aten::rand", "aten::randn"})
"""The frontend builds every other distribution from these."""


def family(node: Node) -> str:
    """The operator's name without its overload."""
    return node.op.partition(".")[0]


def is_custom(node: Node) -> bool:
    """Whether the application supplies the operator, with `register_op`."""
    return not is_built_in(node.op)


def is_random(node: Node) -> bool:
    match Operator.of(node):
        case Dropout(_, probability, is_training):
            return bool(is_training and probability != 0)
        case Attention(dropout=probability):
            return probability != 0
    return family(node) in _RANDOM


def may_draw_for_ever(method: Method) -> bool:
    """Whether a loop may go on until it draws a number that it likes."""
    loops = filter(None, map(Loop.of, method.body.walk()))
    return any(loop.limit is None and any(map(is_random, loop.body.walk())) for loop in loops)


def with_nested(node: Node) -> Iterator[Node]:
    yield node
    for block in node.nested:
        yield from block.walk()


def has_effect(node: Node) -> bool:
    """Whether the node checks, writes or calls out, and so must run though nothing reads it."""
    return any(not inner.outputs and not inner.blocks for inner in with_nested(node))


def is_repeatable(node: Node) -> bool:
    """Whether the same arguments are sure to give the same outputs, and nothing else happens."""
    may_vary = node.blocks or node.binds or is_custom(node) or is_random(node)
    return bool(node.outputs) and not may_vary


def aliased_operands(node: Node, output: Value) -> list[Value]:
    """The values whose memory `output` may share."""
    if node.op in VIEWS:
        return [node.operand]
    # A branch, or a loop that makes no trips, may pass on anything that it reads.
    return values_in(node.reads()) if node.blocks and not output.is_scalar else []


def writes_before(nodes: list[Node]) -> dict[Node, int]:
    """How many writes each node follows. It may move only among nodes with the same count."""
    return dict(zip(nodes, accumulate(map(is_in_place, nodes)), strict=True))


def write_targets(nodes: list[Node]) -> dict[Node, list[Node]]:
    """For each in-place node, the views that lead to its target and then the node itself."""
    chains = {}
    for end, node in enumerate(nodes):
        if is_in_place(node):
            start = end
            while start and (view := nodes[start - 1]).op in TARGET_VIEWS:
                if view.output is not nodes[start].operand:
                    break
                start -= 1
            chains[node] = nodes[start : end + 1]
    return chains


def written_parameters(nodes: list[Node]) -> set[Value]:
    return {chain[0].operand for chain in write_targets(nodes).values()}
