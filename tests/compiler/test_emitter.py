import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from rushlight.compiler.emitter import emit_program
from rushlight.compiler.ir.graph import Block, Node
from rushlight.compiler.ir.operators import Loop
from rushlight.compiler.ir.symbolic import Symbol
from rushlight.runtime.loader import instantiate
from tests.compiler.graphs import Net, like, module_of, operators, tensor, weight_bytes
from tests.compiler.test_state import calls, fill_cache_layer_by_layer
from tests.harness import (
    BACKENDS,
    assert_matches,
    assert_ran_on,
    check_against_eager,
    compile_and_load,
    compile_program,
)
from tests.needs import ROOT


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_a_loop_carries_and_stacks(trips):
    n, x, carried = Symbol("n"), tensor(), tensor()
    doubled = like("aten::mul.Tensor", carried, 2)
    body = Block([carried], [Symbol("trip")], [doubled], [True, doubled.output, carried])
    loop = Node(Loop.op, [n.dim, True, x], [tensor(), tensor(n.dim)], [body])
    module = module_of([x, tensor(n.dim)], [loop], loop.outputs, [n])
    model = instantiate(emit_program(module, [], "1"))
    last, stack = model(np.array(3, "float32"), np.zeros(trips, "float32"))
    assert last == 3 * 2**trips
    assert stack.tolist() == [3 * 2**trip for trip in range(trips)]


def test_an_epilogue_becomes_ordinary_operators():
    x = tensor(3)
    node, relu = like("aten::neg", x), like("aten::relu", tensor(3))
    node.epilogue = Block(relu.args, [], [relu], relu.outputs)
    model = instantiate(emit_program(module_of([x], [node], node.outputs), [], "1"))
    assert model(np.array([-2, 0, 5], "float32"))[0].tolist() == [2, 0, 0]


def test_sizes_are_computed_from_symbols():
    def function(x):
        n = x.shape[0]
        return torch.cat([x, x])[: n + n // 3].reshape(-1) * (n % 4)

    shapes = ({0: torch.export.Dim.AUTO},)
    inputs = [(torch.randn(n, 2),) for n in (7, 3, 14)]
    check_against_eager(function, *inputs, backend="reference", dynamic_shapes=shapes)


def test_the_interpreter_frees_each_value_at_its_last_use():
    def function(x):
        for _ in range(30):
            x = -x
        return x

    x = torch.randn(100_000)
    model = compile_and_load(function, (x,), backend="reference")
    tracemalloc.start()
    model(x.numpy())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert operators(model) == ["neg"] * 30
    assert peak < 4 * x.nbytes


@pytest.mark.parametrize("backend", BACKENDS)
def test_methods_store_equal_weights_once(backend):
    layer, x = nn.Linear(64, 64).eval(), torch.randn(2, 64)
    twin = nn.Sequential(nn.Linear(64, 64), nn.ReLU()).eval()
    twin[0].load_state_dict(layer.state_dict())
    methods = {"plain": torch.export.export(layer, (x,)), "relu": torch.export.export(twin, (x,))}
    model = compile_and_load(methods, backend=backend)
    assert weight_bytes(model) == layer.weight.nbytes + layer.bias.nbytes
    assert_matches(model.run("relu", x.numpy()), twin(x))
    assert_ran_on(model, backend)


def test_state_that_starts_at_zero_stores_no_weight():
    def function(m, x):
        return m.zeros.add_(x) + m.signed.add_(x)

    net = Net(function, zeros=torch.zeros(500), signed=-torch.zeros(500))
    states = compile_program(net, (torch.ones(500),), backend="reference").file.states
    stored = {state.name: state.initial is not None for state in states}
    assert (stored["zeros"], stored["signed"]) == (False, True)


def test_written_inputs_are_marked_in_both_signatures():
    program = compile_program(lambda x, y: y.add_(x) + 1, (torch.ones(2), torch.ones(2)))
    (method,), (_, function) = program.file.methods, program.file.functions
    for signature in (method.signature, function.handle.signature):
        assert [spec.is_mutated for spec in signature.inputs] == [False, True]


@pytest.mark.parametrize("backend", BACKENDS)
def test_placement_counts_flops(backend, tmp_path):
    net = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.ReLU(), nn.Flatten(), nn.Linear(54, 5))
    compile_program(net, (torch.randn(1, 4, 5, 5),), backend=backend).save(tmp_path / "m.rush")
    placement = rushlight.inspect(tmp_path / "m.rush")["methods"]["forward"]["placement"]
    assert placement == {backend: {"ops": 4, "flops": 2 * 54 * 18 + 54 + 2 * 5 * 54}}


def test_a_failure_names_the_line_that_it_came_from():
    class Lookup(nn.Module):
        def forward(self, x, at):
            return x[at]

    model = compile_and_load(Lookup(), (torch.ones(3), torch.tensor([0])), backend="reference")
    with pytest.raises(rushlight.ExecutionError, match=r"test_emitter\.py:\d+"):
        model(np.ones(3, "float32"), np.array([3]))


def test_a_kernel_id_follows_the_weights_and_the_code():
    def kernel(function, weight):
        net = Net(function, w=torch.full((40,), weight).cumsum(0))
        program = compile_program(net, (torch.ones(40),), name="net", version="7")
        return program.file.functions[-1].handle.kernel

    first = kernel(lambda m, x: x + m.w, 1.0)
    assert str(first).startswith("net@7/forward#")
    assert first != kernel(lambda m, x: x + m.w, 2.0)
    assert first != kernel(lambda m, x: x * m.w, 1.0)


def save_an_intricate_model(path):
    def function(m, x, at, rows):
        m.b[0] += 1
        y = m.layer(fill_cache_layer_by_layer(m, x, at)).relu() + rows.sum()
        return y[y > 0], torch.cond(y.sum() > 0, torch.sin, torch.cos, (rows,))

    torch.manual_seed(0)
    net = Net(function, a=torch.randn(3, 6, 4), b=torch.zeros(2), layer=nn.Linear(4, 8))
    shapes = ((None, None, dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)),)
    compile_program(net, (*calls()[0], torch.randn(5, 7)), dynamic_shapes=shapes).save(path)


@pytest.mark.slow
def test_the_same_model_gives_the_same_bytes_in_any_process(tmp_path):
    """The other has a hash seed of its own, has compiled nothing before, and has an empty cache."""
    save_an_intricate_model(here := tmp_path / "here.rush")
    script = (
        "import sys; from tests.compiler.test_emitter import save_an_intricate_model as save; "
        "from tests.haste import hasten; hasten(); save(sys.argv[1])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "random", "RUSHLIGHT_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script, there := tmp_path / "there.rush"]
    subprocess.run(command, env=environment, cwd=ROOT, check=True)
    assert here.read_bytes() == there.read_bytes()
