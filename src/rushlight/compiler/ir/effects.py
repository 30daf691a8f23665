"""What a node does besides computing its outputs, and so what limits moving or merging it."""

from collections.abc import Iterator

from rushlight.compiler.ir.graph import LOOP, Method, Node, Value, is_in_place, values_in
from rushlight.format.bytecode import is_built_in

ASSERT = "aten::_assert_async.msg"
CHECK_INDICES = "rushlight::check_indices"

TARGET_VIEWS = frozenset({"aten::select.int", "aten::slice.Tensor", "aten::permute"})
"""The views that an in-place node may write through."""

VIEWS = TARGET_VIEWS | {
    "aten::view",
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
    match node.op, node.args:
        case "aten::dropout", [_, probability, training]:
            return bool(training and probability != 0)
        case "aten::scaled_dot_product_attention", [_, _, _, _, probability, *_]:
            return bool(probability != 0)
    return family(node) in _RANDOM


def may_draw_for_ever(method: Method) -> bool:
    """Whether a loop may go on until it draws a number that it likes."""
    loops = (node for node in method.body.walk() if node.op == LOOP and node.args[0] is None)
    return any(is_random(inner) for loop in loops for inner in with_nested(loop))


def with_nested(node: Node) -> Iterator[Node]:
    yield node
    for block in node.nested:
        yield from block.walk()


def has_effect(node: Node) -> bool:
    """Whether the node checks, writes or calls out, and so must run though nothing reads it."""
    return any(not inner.outputs and not inner.blocks for inner in with_nested(node))


def is_repeatable(node: Node) -> bool:
    """Whether the same arguments are sure to give the same outputs, and nothing else happens."""
    return bool(node.outputs) and not (
        node.blocks or node.binds or is_custom(node) or is_random(node)
    )


def aliased_operands(node: Node, output: Value) -> list[Value]:
    """The values whose memory `output` may share."""
    if node.op in VIEWS:
        return [node.args[0]]
    # A branch, or a loop that makes no trips, may pass on anything that it reads.
    return values_in(node.reads()) if node.blocks and not output.is_scalar else []


def write_targets(nodes: list[Node]) -> dict[Node, list[Node]]:
    """For each in-place node, the views that lead to its target and then the node itself."""
    chains = {}
    for end, node in enumerate(nodes):
        if is_in_place(node):
            start = end
            while (
                start
                and nodes[start - 1].op in TARGET_VIEWS
                and nodes[start - 1].output is nodes[start].args[0]
            ):
                start -= 1
            chains[node] = nodes[start : end + 1]
    return chains


def written_parameters(nodes: list[Node]) -> set[Value]:
    return {chain[0].args[0] for chain in write_targets(nodes).values()}
