import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

import rushlight
from rushlight import ExecutionError, InputError, StateError
from rushlight.format.program import Placement, StateSpec, Weight, WeightRef
from rushlight.format.writer import to_bytes, write_program
from rushlight.runtime import custom_ops
from rushlight.runtime.custom_ops import find_custom_op, temporary_ops
from tests.runtime.assembly import (
    ADD,
    COPY,
    by_name,
    echo,
    fixed,
    floats,
    function,
    leaf,
    loaded,
    method,
    program,
    signature,
    tensor,
)

X = tensor("x", 2)
HOOK = ("OP", "mylib::hook", 1, 1)


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(custom_ops, "_registered", {})


def accumulator(before=(), after=()):
    """`add` adds x to a total that starts at 3, and `get` returns it."""
    add = function(
        3,
        1,
        *before,
        ("STOREN", 1, 3),
        *[("LOAD", 1), ("LOADC", WeightRef(1)), ("LOADC", False), COPY, "DROP"],
        *[("LOAD", 2), ("LOAD", 2), ("LOAD", 3), ("LOADC", 1), ADD, ("LOADC", False), COPY],
        *after,
    )
    methods = [
        method(signature([X], [X]), "add", 0, states=(0, 1)),
        method(signature([], [X]), "get", 1, states=(1,)),
    ]
    return program(
        methods,
        [add, function(1, 1)],
        weights=(Weight("total", (2,), floats(3, 3)), Weight("true", (), np.array(True))),
        states=(StateSpec("flag", np.dtype(bool), (), None), StateSpec("total", X.dtype, (2,), 0)),
        write_flag=0,
    )


def hooked():
    return program([method(signature([X], [X]))], [function(1, 1, HOOK)])


def test_state_is_shared_by_methods_copied_by_clones_and_reset():
    model = loaded(accumulator())
    first = model.run("add", [1, 2])
    clone = model.clone()
    model.run("add", [1, 2])
    model.run("get")[:] = 0

    assert model.methods == ("add", "get")
    assert first.tolist() == clone.run("get").tolist() == [4, 5]
    assert {name: value.tolist() for name, value in model.read_state().items()} == {"total": [5, 7]}
    model.reset()
    assert (model.run("get").tolist(), clone.run("get").tolist()) == ([3, 3], [4, 5])


@pytest.mark.parametrize(
    ("raised", "seen"), [(OSError, ExecutionError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_only_a_failure_after_a_write_needs_a_reset(raised, seen):
    @rushlight.register_op("mylib::hook")
    def fail(x):
        raise raised

    early, late = loaded(accumulator(before=[HOOK])), loaded(accumulator(after=[HOOK]))
    for model in (early, late):
        with pytest.raises(InputError):
            model.run("add", [1])
        with pytest.raises(seen):
            model.run("add", [1, 1])

    assert early.run("get").tolist() == [3, 3]
    for model in (late, late.clone()):
        with pytest.raises(StateError, match=r"reset\(\)"):
            model.run("get")
        model.reset()
        assert model.run("get").tolist() == [3, 3]


def test_calls_on_a_model_with_state_take_turns():
    model = loaded(accumulator())
    with ThreadPoolExecutor(4) as threads:
        totals = list(threads.map(lambda _: model.run("add", [1, 1])[0], range(400)))
    assert sorted(totals) == list(range(4, 404))


def test_calls_without_state_overlap_and_outlive_close():
    inside, closed = threading.Barrier(3, timeout=60), threading.Event()

    @rushlight.register_op("mylib::hook")
    def wait(x):
        inside.wait()
        closed.wait(60)
        return x

    model = loaded(hooked())
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(model, [index, 0]) for index in range(2)]
        inside.wait()
        model.close()
        closed.set()
    assert [call.result()[0] for call in calls] == [0, 1]


def test_a_closed_model_refuses_and_its_clone_carries_on():
    with loaded(echo([X], name="encode")) as model:
        clone = model.clone()
    model.close()
    for action in (lambda: model([1, 2]), model.reset, model.clone):
        with pytest.raises(StateError, match="closed"):
            action()
    assert clone([1, 2]).tolist() == [1, 2]


def test_an_unknown_method_lists_those_there_are():
    model = loaded(accumulator())
    for action in (model, lambda: model.run("sub"), lambda: model.run(floats(1, 2))):
        with pytest.raises(InputError, match=r"\['add', 'get'\]"):
            action()


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises(InputError, match="threads"):
        loaded(echo([X]), threads=threads)


def test_a_missing_custom_operator_is_named_before_any_write_and_may_come_later():
    model = loaded(accumulator(after=[HOOK]))
    with pytest.raises(ExecutionError, match=r"register_op\('mylib::hook'"):
        model.run("add", [1, 1])
    assert model.run("get").tolist() == [3, 3]

    rushlight.register_op("mylib.hook", lambda x: np.negative(x, out=x))
    assert model.run("add", [1, 1]).tolist() == [-4, -4]
    assert model.run("get").tolist() == [4, 4]


def test_a_stand_in_gives_way_to_a_registered_operator():
    with temporary_ops({"mylib::hook": np.abs}):
        rushlight.register_op("mylib::hook", np.negative)
        assert loaded(hooked())([1, -2]).tolist() == [-1, 2]


@pytest.mark.parametrize("size", [3, 1 << 19])
def test_state_without_a_first_value_is_zeros(size):
    specs = signature([], [tensor("cache", size)])
    model = loaded(
        program(
            [method(specs, states=(0,))],
            [function(1, 1, ("LOADC", WeightRef(0)), ("LOADC", False), COPY)],
            weights=(Weight("one", (1,), floats(1)),),
            states=(StateSpec("cache", X.dtype, (size,), None),),
        )
    )
    assert not model.read_state()["cache"].any()
    model()
    assert model.read_state()["cache"].all()
    model.reset()
    assert not model.read_state()["cache"].any()


def test_a_custom_operator_goes_by_any_of_its_names():
    import torch

    @torch.library.custom_op("runtime_tests::same", mutates_args=())
    def same(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    packet = torch.ops.runtime_tests.same
    for name in (same, packet, packet.default, str(packet.default), "runtime_tests::same.default"):
        implementation = rushlight.register_op(name, lambda x: x)
        assert find_custom_op("runtime_tests::same") is implementation


@pytest.mark.parametrize(
    ("name", "implementation", "message"),
    [("aten::add.Tensor", abs, "built-in"), ("foo", abs, "mylib::foo"), ("a::b", 3, "a function")],
)
def test_a_bad_registration_is_refused(name, implementation, message):
    with pytest.raises(InputError, match=message):
        rushlight.register_op(name, implementation)


@pytest.mark.parametrize(
    ("implementation", "message"),
    [
        (lambda x: 1 / 0, "mylib::hook.*ZeroDivisionError"),
        (lambda x: None, "returned nothing"),
        (lambda x: (x, x), "returned 2 values"),
        (lambda x: x.astype("f8"), "float64.*float32"),
        (lambda x: x[:1], r"\(1,\).*\(2,\)"),
    ],
)
def test_a_faulty_custom_operator_is_reported(implementation, message):
    with temporary_ops({"mylib::hook": implementation}):
        model = loaded(hooked())
        with pytest.raises(ExecutionError, match=message):
            model([1, 2])
    assert find_custom_op("mylib::hook") is None


def test_inspect_gives_plain_json():
    source = echo(
        [tensor("x", "n", 2)],
        {"n": (1, None)},
        arguments=by_name(x=leaf(0), limit=fixed((float("inf"), 1j))),
        placement=(Placement("reference", 2, 30),),
    )
    data = to_bytes(replace(source, assets={"labels": b"cat"}))
    report = rushlight.inspect(data)

    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert report["sizes"] == {"weights": 0, "code": 0, "assets": 3, "file": len(data)}
    forward = report["methods"]["forward"]
    assert forward["placement"] == {"reference": {"ops": 2, "flops": 30}}
    assert forward["inputs"][0]["shape"] == ["n", 2]
    assert forward["symbols"] == {"n": {"min": 1, "max": None}}
    assert [s["name"] for s in rushlight.inspect(to_bytes(accumulator()))["states"]] == ["total"]


def test_the_package_knows_its_version():
    assert rushlight.__version__ == version("rushlight")


def test_a_device_imports_only_what_it_needs(tmp_path):
    write_program(echo([X]), tmp_path / "m.rush")
    script = """
import sys
sys.modules["torch"] = None
import rushlight
assert rushlight.load(sys.argv[1])([1, 2]).tolist() == [1, 2]
assert not {"rushlight.compiler", "rushlight.reference.ops", "cffi"} & set(sys.modules)
from rushlight import *
import inspect
assert "dynamic_shapes" in inspect.signature(compile).parameters
"""
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "m.rush"], capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


def test_compile_says_what_only_python_can_run():
    import torch

    from tests.harness import compile_program

    x = torch.randn(3, 3)
    with pytest.warns(
        rushlight.CompileWarning, match="only from Python.*aten::linalg_qr.*C library"
    ):
        compile_program(lambda x: torch.linalg.qr(x + 1)[1], (x,), backend="portable")
    assert not compile_program(torch.fft.fft, (x,), backend="portable").caveats
