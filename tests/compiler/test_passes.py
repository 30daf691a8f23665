"""Each pass fires where it should, stays away where it must, and can be blocked."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import rushlight
from rushlight.compiler.ir.graph import Block, Constant, Node, Origin
from rushlight.compiler.ir.operators import If
from rushlight.compiler.passes.common_subexpressions import merge_common_subexpressions
from rushlight.compiler.passes.constant_folding import fold_constants
from rushlight.compiler.passes.dead_code import remove_dead_code
from rushlight.compiler.passes.dropout import remove_dropout
from rushlight.compiler.passes.operator_support import require_supported_operators
from rushlight.compiler.passes.table import PASS_NAMES
from tests.captures import CapturedOnce
from tests.compiler.graphs import (
    Net,
    checked_operators,
    like,
    module_of,
    operators,
    tensor,
    weight_bytes,
)
from tests.harness import BACKENDS, check_against_eager, compile_and_load


def fitted(norm):
    with torch.no_grad():
        norm.running_mean.normal_()
        norm.running_var.uniform_(0.5, 2)
        for parameter in norm.parameters():
            parameter.normal_()
    return norm


def ops_of(module):
    return [node.op for node in module.methods[0].body.walk()]


def test_dropout_goes_only_where_it_drops_nothing():
    x = tensor(4)
    nodes = [like("aten::dropout", x, *args) for args in ((0.5, False), (0.0, True), (0.5, True))]
    module = module_of([x], nodes, [node.output for node in nodes])
    remove_dropout(module)
    assert module.methods[0].body.results == [x, x, nodes[2].output]


class TestConstantFolding:
    def test_folds_and_can_be_blocked(self):
        net = CapturedOnce(Net(lambda m, x: x + (m.w * 2).exp(), w=torch.randn(64, 64)))
        x = torch.randn(64)
        assert checked_operators(net, x) == ["add"]
        assert checked_operators(net, x, disable="constant-folding") == ["mul", "exp", "add"]

    def test_large_broadcasts_and_ranges_stay_lazy(self):
        def function(m, x):
            return x + m.row.exp().expand(200, 200) * torch.arange(40000.0).view(200, 200)

        net = Net(function, row=torch.randn(200))
        model = check_against_eager(net, (torch.randn(200, 200),), backend="reference")
        assert weight_bytes(model) == 200 * 4

    def test_a_weight_with_another_reader_is_not_duplicated(self):
        net = Net(lambda m, x: (x + m.w, x * m.w.abs()), w=torch.randn(64, 64))
        model = check_against_eager(net, (torch.randn(64),), backend="reference")
        assert weight_bytes(model) == net.w.nbytes

    def test_a_weight_that_is_cut_up_is_stored_as_its_parts(self):
        net = Net(lambda m, x: [x + part for part in m.w.chunk(3)], w=torch.randn(192, 64))
        assert checked_operators(net, torch.randn(64)) == ["add"] * 3

    def test_a_resized_table_is_computed_once(self):
        def function(m, x):
            table = functional.interpolate(m.table, size=(12, 12), mode="bicubic")
            return x + table.expand(8, -1, -1, -1)

        net = Net(function, table=torch.randn(1, 16, 20, 20))
        assert checked_operators(net, torch.randn(8, 16, 12, 12)) == ["expand", "add"]

    def test_intermediates_are_freed_as_it_goes(self):
        nodes = [like("aten::neg", Constant(np.ones(100_000, "float32")))]
        for _ in range(30):
            nodes.append(like("aten::neg", nodes[-1].output))
        module = module_of([], nodes, nodes[-1].outputs)
        tracemalloc.start()
        fold_constants(module)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert ops_of(module) == []
        assert peak < 4 * 400_000

    def test_random_nodes_stay(self):
        model = compile_and_load(lambda x: x + torch.rand(8), (torch.ones(8),), backend="reference")
        assert not np.array_equal(model(np.ones(8, "float32")), model(np.ones(8, "float32")))

    def test_a_failing_node_is_left_to_fail_when_it_runs(self):
        table, index = Constant(np.ones(3, "float32")), Constant(np.array([7]))
        node = Node("aten::index.Tensor", [table, [index]], [tensor(1)])
        module = module_of([], [node], node.outputs)
        fold_constants(module)
        assert ops_of(module) == ["aten::index.Tensor"]

    def test_identities_go_and_views_merge(self):
        def function(x):
            same = functional.pad(x.permute(0, 1)[:, 0:].expand(4, 6), (0, 0))
            return same.view(24).view(2, 12).view(3, 8).relu()

        assert checked_operators(function, torch.randn(4, 6)) == ["view", "relu"]

    def test_a_constant_condition_picks_its_branch(self):
        x = tensor(2)
        then, otherwise = like("aten::relu", x), like("aten::neg", x)
        condition = like("aten::logical_not", Constant(np.array(True)))
        blocks = [Block(nodes=[node], results=node.outputs) for node in (then, otherwise)]
        branch = Node(If.op, condition.outputs, [tensor(2)], blocks)
        module = module_of([x], [condition, branch], branch.outputs)
        fold_constants(module)
        assert ops_of(module) == ["aten::neg"]
        assert module.methods[0].body.results == otherwise.outputs

    def test_reaches_into_branches(self):
        def function(m, x):
            return torch.cond(x.sum() > 0, lambda x: x + m.w.exp(), lambda x: x - 1, (x,))

        assert "exp" not in checked_operators(Net(function, w=torch.randn(4)), torch.rand(4))


class TestBatchNormFolding:
    @pytest.mark.parametrize(
        ("layer", "norm", "shape"),
        [
            (lambda: nn.Conv2d(4, 6, 3, bias=False), nn.BatchNorm2d, (2, 4, 5, 5)),
            (lambda: nn.Conv1d(4, 6, 3, groups=2), nn.BatchNorm1d, (2, 4, 5)),
            (lambda: nn.ConvTranspose2d(4, 6, 2, stride=2, groups=2), nn.BatchNorm2d, (1, 4, 3, 3)),
            (lambda: nn.Linear(4, 6), nn.BatchNorm1d, (3, 4)),
        ],
    )
    def test_folds_into_the_layer(self, layer, norm, shape):
        net, x = CapturedOnce(nn.Sequential(layer(), fitted(norm(6)))), torch.randn(shape)
        assert checked_operators(net, x) in (["convolution"], ["linear"])
        assert checked_operators(net, x, disable="batch-norm-folding")[-1] == "batch_norm"

    @pytest.mark.parametrize(
        ("function", "shape"),
        [
            (lambda m, x: m.norm(m.layer(x)), (2, 4, 4)),
            (lambda m, x: (lambda y: m.norm(y) + y)(m.layer(x)), (2, 4)),
            (lambda m, x: m.layer(m.norm(m.layer(x))), (2, 4)),
        ],
        ids=["another axis", "another reader", "shared weight"],
    )
    def test_otherwise_becomes_a_scale_and_shift(self, function, shape):
        net = Net(function, layer=nn.Linear(4, 4), norm=fitted(nn.BatchNorm1d(4)))
        assert checked_operators(net, torch.randn(shape))[:3] == ["linear", "mul", "add"]


class TestLinearRecognition:
    def test_a_product_with_a_constant(self):
        net, x = CapturedOnce(Net(lambda m, x: x @ m.w, w=torch.randn(5, 7))), torch.randn(2, 3, 5)
        assert checked_operators(net, x) == ["linear"]
        assert checked_operators(net, x, disable="linear-recognition") == ["matmul"]

    @pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (2.5, 1), (1, -3), (0.5, 0)])
    def test_alpha_and_beta(self, alpha, beta):
        def function(m, x):
            return torch.addmm(m.b, x, m.w, alpha=alpha, beta=beta)

        bias = torch.randn(7) if beta else torch.full((7,), torch.nan)
        net = Net(function, w=torch.randn(5, 7), b=bias)
        assert checked_operators(net, torch.randn(3, 5))[0] == "linear"

    def test_views_around_it_are_absorbed(self):
        def function(m, x):
            return torch.addmm(m.b, x.view(-1, 5), m.w).view(2, 3, 7)

        net = Net(function, w=torch.randn(5, 7), b=torch.randn(7))
        assert checked_operators(net, torch.randn(2, 3, 5)) == ["linear"]

    def test_a_tied_weight_is_stored_once(self):
        net = Net(lambda m, ids: m.table(ids) @ m.table.weight.T, table=nn.Embedding(100, 32))
        model = check_against_eager(net, (torch.tensor([[3, 99, 0]]),), backend="reference")
        assert operators(model) == ["embedding", "linear"]
        assert weight_bytes(model) == 100 * 32 * 4


class TestPadFolding:
    @pytest.mark.parametrize(
        ("widths", "fill", "folds"),
        [
            ((1, 1, 2, 2), 0, True),
            ((2, 2), 0, True),
            ((1, 2, 1, 1), 0, False),
            ((-1, -1, 1, 1), 0, False),
            ((1, 1, 1, 1), 0.5, False),
            ((1, 1, 1, 1, 1, 1), 0, False),
        ],
    )
    def test_only_even_spatial_zeros_fold(self, widths, fill, folds):
        conv = nn.Conv2d(5 if len(widths) == 6 else 3, 4, 3, stride=2, padding=(0, 1))
        net = Net(lambda m, x: m.conv(functional.pad(x, widths, value=fill)), conv=conv)
        assert (checked_operators(net, torch.randn(1, 3, 7, 8)) == ["convolution"]) == folds

    def test_can_be_blocked(self):
        net = nn.Sequential(nn.ZeroPad2d(1), nn.Conv2d(3, 4, 3))
        assert len(checked_operators(net, torch.randn(1, 3, 5, 5), disable="pad-folding")) == 2


class TestBiasFusion:
    @pytest.mark.parametrize(
        ("combine", "addend", "fuses"),
        [
            (lambda y, b: y + b, torch.ones(4, 1, 1).cumsum(0), True),
            (lambda y, b: b + y, torch.ones(1, 4, 1, 1).cumsum(1), True),
            (lambda y, b: torch.sub(y, b, alpha=-3), torch.ones(4, 1, 1).cumsum(0), True),
            (lambda y, b: torch.add(b, y, alpha=2), torch.ones(4, 1, 1), False),
            (lambda y, b: y + b, torch.arange(4.0), False),
            (lambda y, b: y + b, torch.ones(4, 1, 1, dtype=torch.float64), False),
            (lambda y, b: y + b, torch.ones(1, 1, 4, 1, 1), False),
            (lambda y, b: (y + b, y), torch.ones(4, 1, 1), False),
        ],
    )
    def test_only_a_constant_for_each_channel_fuses(self, combine, addend, fuses):
        net = Net(lambda m, x: combine(m.conv(x), m.b), conv=nn.Conv2d(3, 4, 1), b=addend)
        assert (checked_operators(net, torch.randn(2, 3, 4, 4)) == ["convolution"]) == fuses

    def test_can_be_blocked(self):
        net = Net(lambda m, x: x @ m.w + m.b, w=torch.randn(3, 4), b=torch.randn(4))
        assert checked_operators(net, torch.randn(2, 3)) == ["linear"]
        assert checked_operators(net, torch.randn(2, 3), disable="bias-fusion") == ["linear", "add"]


class TestCommonSubexpressions:
    def test_merges_and_can_be_blocked(self):
        def function(x):
            return x.exp() * x.exp()

        assert checked_operators(function, torch.randn(3)) == ["exp", "mul"]
        assert (
            len(checked_operators(function, torch.randn(3), disable="common-subexpressions")) == 3
        )

    def test_equal_literals_of_different_meaning_stay_apart(self):
        x = tensor(2)
        nodes = [like("aten::mul.Tensor", x, factor) for factor in (1, 1.0, True, 0.0, -0.0, 1)]
        module = module_of([x], nodes, [node.output for node in nodes])
        merge_common_subexpressions(module)
        assert len(ops_of(module)) == 5

    @pytest.mark.parametrize("op", ["aten::rand", "mylib::step"])
    def test_random_and_custom_nodes_stay_apart(self, op):
        x = tensor(2)
        nodes = [like(op, x), like(op, x)]
        module = module_of([x], nodes, [node.output for node in nodes])
        merge_common_subexpressions(module)
        assert ops_of(module) == [op, op]

    def test_a_branch_borrows_from_around_it_but_not_from_its_twin(self):
        def function(x):
            y = x.exp()
            return y + torch.cond(
                x.sum() > 0, lambda x: x.exp() + x.sin(), lambda x: x.sin() * 2, (x,)
            )

        ops = checked_operators(function, -torch.rand(3))
        assert (ops.count("exp"), ops.count("sin")) == (1, 2)


def test_dead_code_keeps_only_effects():
    x, ok = tensor(2), tensor(dtype="bool")
    check = Node("aten::_assert_async.msg", [ok, "no"], [])
    guarded = Node(If.op, [ok], [], [Block(nodes=[like("aten::neg", x), check]), Block()])
    nodes = [like("aten::relu", x), like("mylib::pure", x), Node("mylib::log", [x], []), guarded]
    module = module_of([x, ok], nodes, [x])
    remove_dead_code(module)
    assert ops_of(module) == ["mylib::log", If.op, "aten::_assert_async.msg"]


def test_unsupported_operators_are_listed_together():
    x = tensor(2)
    nodes = [like(op, x) for op in ("aten::first_unknown", "mylib::fine", "prims::second_unknown")]
    nodes[0].origin = Origin("encoder.fc", "net.py:12")
    with pytest.raises(rushlight.UnsupportedOperatorError) as caught:
        require_supported_operators(module_of([x], nodes, []))
    message = str(caught.value)
    assert "aten::first_unknown, in encoder.fc (net.py:12)" in message
    assert "prims::second_unknown" in message
    assert "register_op" in message
    assert "mylib" not in message


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_is_right_with_every_pass_blocked(backend):
    net = nn.Sequential(
        nn.ZeroPad2d(1),
        nn.Conv2d(3, 8, 3),
        fitted(nn.BatchNorm2d(8)),
        nn.ReLU(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(200, 4),
    )
    check_against_eager(net, (torch.randn(2, 3, 5, 5),), backend=backend, disable=PASS_NAMES)
