"""What a node does besides computing its outputs, and so what limits moving or merging it."""

from collections.abc import Iterator

from rushlight.compiler.ir.graph import Node, Value, is_in_place, values_in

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
    "aten::real",
    "aten::imag",
}


def _names(text: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in text.split())


_RANDOM = _names(
    "rand randn randint randperm rand_like randn_like randint_like random bernoulli binomial "
    "multinomial normal normal_functional uniform exponential poisson cauchy geometric log_normal "
    "rrelu_with_noise rrelu_with_noise_functional _standard_gamma _sample_dirichlet"
)
_ALWAYS_ALLOCATE = _names(
    "add sub mul div where clone linear matmul mm bmm addmm convolution layer_norm rms_norm "
    "scaled_dot_product_attention _softmax embedding index_select gather index_put scatter "
    "scatter_add select_scatter slice_scatter"
)


def family(node: Node) -> str:
    """The operator's name without its overload."""
    return node.op.partition(".")[0]


def is_custom(node: Node) -> bool:
    """Whether the application supplies the operator, with `register_op`."""
    return node.op.partition("::")[0] not in ("aten", "prim", "prims", "rushlight")


def is_random(node: Node) -> bool:
    match node.op, node.args:
        case "aten::dropout" | "aten::native_dropout", [_, probability, training]:
            return training is not False and probability != 0
        case "aten::scaled_dot_product_attention", [_, _, _, _, probability, *_]:
            return bool(probability != 0)
    return family(node) in _RANDOM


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
    """The values whose memory `output` may share when NumPy runs the node."""
    if node.op in VIEWS:
        return [node.args[0]]
    if output.is_scalar or family(node) in _ALWAYS_ALLOCATE:
        return []
    operands = values_in(node.reads())
    if node.blocks or is_custom(node):
        return operands
    # Any other operator may hand back its operand when it finds nothing to do.
    return [operand for operand in operands if operand.dtype == output.dtype]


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
