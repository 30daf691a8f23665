import numpy as np

from rushlight.compiler.ir.graph import Block, Constant, Node, Origin, Region
from rushlight.compiler.ir.operators import If
from rushlight.compiler.ir.printer import print_module
from rushlight.compiler.ir.symbolic import Symbol
from tests.compiler.graphs import like, module_of, tensor

EXPECTED = """\
method forward(%x: float32[n, 3], %go: bool[]):
  where 1 <= n <= 8
  region main on native:
    %0: float32[n, 3] order[1, 0] = aten::linear(%x, @w: float32[3, 3], None)  # fc (net.py:7)
      epilogue(%1: float32[n, 3]):
        %2: float32[n, 3] = aten::relu(%1)
        yield %2
  %3: float32[n, 3] = prim::If(%go)  # not on native: too hard
    then:
      %4: float32[n, 3] = aten::mul.Tensor(%0, float32(0.5))
      yield %4
    else:
      yield %x
  return %3"""


def test_everything_about_a_graph_is_shown():
    n = Symbol("n", 1, 8)
    x, go = tensor(n.dim, 3, name="x"), tensor(dtype="bool", name="go")
    linear = like("aten::linear", x, Constant(np.eye(3, dtype="float32"), "w"), None)
    relu = like("aten::relu", tensor(n.dim, 3))
    linear.epilogue = Block(relu.args, [], [relu], relu.outputs)
    linear.origin, linear.region = Origin("fc", "net.py:7"), Region("native", "main")
    linear.output.order = (1, 0)
    half = like("aten::mul.Tensor", linear.output, Constant(np.array(0.5, "float32")))
    branches = [Block(nodes=[half], results=half.outputs), Block(results=[x])]
    branch = Node(If.op, [go], [tensor(n.dim, 3)], branches)
    module = module_of([x, go], [linear, branch], branch.outputs, [n])
    assert print_module(module, {branch: "not on native: too hard"}) == EXPECTED
