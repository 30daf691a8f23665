import pytest

from rushlight import CompileError
from rushlight.compiler.ir.graph import Block, Node, Region
from rushlight.compiler.ir.operators import If, Loop
from rushlight.compiler.ir.symbolic import Symbol
from rushlight.compiler.ir.verifier import verify
from rushlight.compiler.passes.table import Pass, run_passes
from tests.compiler.graphs import like, module_of, tensor


def read_before_definition(x):
    first = like("aten::relu", x)
    second = like("aten::neg", first.output)
    return [second, first], [second.output]


def defined_twice(x):
    node = like("aten::relu", x)
    return [node, Node("aten::neg", [x], node.outputs)], node.outputs


def escapes_its_branch(x):
    inner = like("aten::relu", x)
    branches = [Block(nodes=[inner], results=[inner.output]), Block(results=[x])]
    return [Node(If.op, [True], [tensor(2, 3)], branches)], [inner.output]


def unbound_symbol(x):
    node = Node("aten::nonzero", [x], [tensor(Symbol("u").dim, 2, dtype="int64")])
    return [node], node.outputs


def branches_disagree(x):
    node = Node(If.op, [True], [tensor(2, 3, dtype="int64")], [Block(results=[x])] * 2)
    return [node], node.outputs


def float_condition(x):
    node = Node(If.op, [x], [tensor(2, 3)], [Block(results=[x])] * 2)
    return [node], node.outputs


def carried_shape_changes(x):
    body = Block([tensor(3)], [Symbol("trip")], [], [True, x])
    node = Node(Loop.op, [4, True, x], [tensor(2, 3)], [body])
    return [node], node.outputs


def stack_without_limit(x):
    body = Block([], [Symbol("trip")], [], [True, x])
    node = Node(Loop.op, [None, True], [tensor(4, 2, 3)], [body])
    return [node], node.outputs


def epilogue_without_parameter(x):
    node = like("aten::relu", x)
    node.epilogue = Block(results=[x])
    return [node], node.outputs


def writes_an_intermediate(x):
    node = like("aten::relu", x)
    return [node, Node("aten::copy_", [node.output, x, False], [])], []


def reads_a_stale_view(x):
    view, new = like("aten::view", x, [2, 3]), like("aten::relu", x)
    return [view, new, Node("aten::copy_", [x, new.output, False], [])], [view.output]


def operand_aliases_target(x):
    view = like("aten::view", x, [2, 3])
    return [view, Node("aten::copy_", [x, view.output, False], [])], []


def split_region(x):
    nodes = [like("aten::relu", x) for _ in range(3)]
    nodes[0].region = nodes[2].region = Region("fake", "r", inputs=[x])
    return nodes, []


def region_hides_a_result(x):
    node = like("aten::relu", x)
    node.region = Region("fake", "r", inputs=[x])
    return [node], node.outputs


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (read_before_definition, "not defined"),
        (defined_twice, "defined twice"),
        (escapes_its_branch, "not defined"),
        (unbound_symbol, "before its symbols are bound"),
        (branches_disagree, "stands for int64"),
        (float_condition, "bad condition"),
        (carried_shape_changes, "stands for"),
        (stack_without_limit, "no limit"),
        (epilogue_without_parameter, "takes one value"),
        (writes_an_intermediate, "not a parameter"),
        (reads_a_stale_view, "overwritten"),
        (operand_aliases_target, "shares memory"),
        (split_region, "not contiguous"),
        (region_hides_a_result, "does not give"),
    ],
)
def test_broken_rules_are_named(build, message):
    x = tensor(2, 3)
    with pytest.raises(CompileError, match=message):
        verify(module_of([x], *build(x)), after="import")


def test_the_faulty_pass_is_named():
    x = tensor(2)
    node = like("aten::relu", x)
    faulty = Pass("forgetful", lambda module: module.methods[0].body.nodes.clear())
    with pytest.raises(CompileError, match="after the pass 'forgetful'"):
        run_passes(module_of([x], [node], node.outputs), [faulty], frozenset())
