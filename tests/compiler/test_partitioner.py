"""A backend that no runtime knows is given regions, which then run on their steps, or on NumPy."""

import copy

import pytest
import torch

import rushlight
from rushlight.compiler.backends.base import Backend, CompiledRegion
from rushlight.compiler.pipeline import build
from rushlight.runtime.loader import instantiate
from tests.compiler.graphs import Net, captured
from tests.compiler.test_state import PARTIAL, WHOLE, calls, traced
from tests.harness import as_module, assert_matches, to_numpy, without_steps


class Fake(Backend):
    def __init__(self, *declined, name="fake"):
        self.name = name
        self.regions = []
        self._declined = declined

    def why_declined(self, node):
        return "it is too hard" if any(word in node.op for word in self._declined) else None

    def compile(self, region, nodes):
        self.regions.append([node.op.partition("::")[2].partition(".")[0] for node in nodes])
        return CompiledRegion([], repr(self.regions[-1]).encode())

    def link(self, kernels, glue):
        return []


def partitioned(source, args, *backends, more_calls=()):
    program = build(captured(source, args), backends)
    for tier, file in (("portable", program.file), ("reference", without_steps(program.file))):
        with pytest.warns(rushlight.FallbackWarning, match=f"{tier} backend"):
            model = instantiate(file)
        eager = copy.deepcopy(as_module(source))
        for call in copy.deepcopy([args, *more_calls]):
            assert_matches(model(*to_numpy(call)), eager(*call))
    return program


def test_a_supported_method_is_one_function_with_a_handle():
    program = partitioned(lambda x, y: (y.exp(), x + y), (torch.randn(3), torch.randn(3)), Fake())
    steps, function = program.file.functions
    assert program.file.functions[function.handle.steps] is steps
    assert function.handle.kernel.method == "forward"
    assert [share.backend for share in program.file.methods[0].placement] == ["fake"]


def test_inputs_constants_and_repeats_are_returned_as_copies():
    def function(m, x, unused):
        y = x.exp()
        return x, m.w, y, y

    backend = Fake()
    partitioned(Net(function, w=torch.randn(2)), (torch.randn(3), torch.randn(1)), backend)
    assert backend.regions == [["exp", "clone", "clone", "clone"]]


def test_independent_nodes_are_gathered_into_the_fewest_regions():
    backend = Fake("sin")
    partitioned(lambda x: x.exp() + x.sin() + x.abs().sin() + x.cos(), (torch.randn(3),), backend)
    assert len(backend.regions) == 2

    backend = Fake("sin")
    partitioned(lambda x: x.exp() + x.sin() + x.cos() + x.sin().sin(), (torch.randn(3),), backend)
    assert len(backend.regions) == 1


def test_a_node_is_not_hoisted_away_from_its_reader():
    backend = Fake("sin")
    partitioned(lambda x: x.exp().sin().abs() * x.view(3, 1), (torch.randn(3),), backend)
    assert backend.regions == [["exp"], ["abs", "view", "mul"]]


def test_backends_are_tried_in_order_and_declines_are_explained():
    first, second = Fake("sin", "cos", name="first"), Fake("cos", name="second")
    program = partitioned(lambda x: x.exp().sin().cos(), (torch.randn(3),), first, second)
    assert (first.regions, second.regions) == ([["exp"]], [["sin"]])
    assert "not on first: it is too hard; not on second: it is too hard" in str(program)
    shares = {share.backend: share.ops for share in program.file.methods[0].placement}
    assert shares == {"first": 1, "second": 1, "reference": 1}


def test_control_flow_is_taken_whole_or_partitioned_inside():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x.exp().sin(), lambda x: x.abs(), (x,))

    whole, inside = Fake(), Fake("sin")
    partitioned(function, (torch.rand(3),), whole)
    program = partitioned(function, (torch.rand(3),), inside, more_calls=[(-torch.rand(3),)])
    assert [region[-1] for region in whole.regions] == ["If"]
    assert inside.regions[1:] == [["exp"], ["abs"]]
    assert "it needs aten::sin" in str(program)


def test_a_size_found_in_one_region_is_passed_to_the_next():
    def function(x):
        return x[x > 0].sin().exp()

    program = partitioned(function, (torch.randn(9),), Fake("sin"), more_calls=[(-torch.rand(9),)])
    first, second = (f.handle.signature for f in program.file.functions if f.handle)
    assert first.discovered == tuple(symbol.name for symbol in second.symbols)
    assert first.discovered == program.file.methods[0].signature.discovered != ()


@pytest.mark.parametrize("declined", [("select", "sum"), ("copy_", "index_put_", "clone")])
@pytest.mark.parametrize("function", PARTIAL + WHOLE)
def test_writes_keep_their_order_across_regions(function, declined):
    first, *rest = calls()
    partitioned(traced(function), first, Fake(*declined), more_calls=rest)
