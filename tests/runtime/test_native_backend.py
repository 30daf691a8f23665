import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import rushlight
from rushlight import BackendError, ExecutionError, FallbackWarning, InputError
from rushlight.format.program import Handle, KernelId, Library, MemoryPlan, Weight
from rushlight.format.writer import to_bytes
from rushlight.runtime import cpu
from rushlight.runtime.custom_ops import temporary_ops
from rushlight.runtime.loader import instantiate
from tests.runtime.assembly import (
    MUL,
    floats,
    function,
    loaded,
    method,
    program,
    signature,
    tensor,
)
from tests.runtime.maps import loaded_code_bytes, loading_no_code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="kernels.c is linked for Linux")

X = tensor("x", "n")
SCALE = signature([X], [X], n=(0, None))
ABOVE = signature(
    [X, tensor("floor", dtype="float64", is_scalar=True)],
    [tensor("kept", "u"), tensor("count", dtype="int64", is_scalar=True)],
    discovered=["u"],
    n=(0, None),
)
INCREMENT = signature([tensor("x", 2, 2, is_mutated=True)], [])
REPORT = signature([], [tensor("facts", 4, dtype="int64")])


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @cache
    def build(version="1", gain=1, abi="RL_ABI_VERSION", name="rushlight_library", extra="-O2"):
        output = tmp_path_factory.mktemp("kernels") / "kernels.so"
        macros = f'VERSION="{version}"', f"GAIN={gain}", f"ABI={abi}", f"EXPORTED_NAME={name}"
        command = [
            *(sys.executable, "-m", "ziglang", "cc", "-shared", "-nostdlib", "-O2", "-fno-builtin"),
            extra,
            *(f"-D{macro}" for macro in macros),
            *("-I", rushlight.COperator.header.parent, Path(__file__).with_name("kernels.c")),
        ]
        subprocess.run([*command, "-o", output], check=True)
        return output.read_bytes()

    return build


@pytest.fixture(autouse=True)
def invented_levels(monkeypatch):
    monkeypatch.setattr(cpu, "host_levels", lambda: ["wide", "narrow"])


def region(name, specs, *fallback):
    kernel = KernelId("toy", "1", name, "00")
    handle = Handle("native", kernel, specs, (0,), MemoryPlan(0, 2), ("NaN at {0} of {1} {x}",))
    takes, returns = len(specs.inputs + specs.symbols), len(specs.outputs + specs.discovered)
    steps = fallback or ["DROP"] * takes + [("LOADC", None)] * returns
    return function(takes, returns, *steps, handle=handle)


def toy(code, platform=None, levels=("wide", "narrow")):
    functions = [
        region("scale", SCALE, "DROP", ("LOADC", 8), MUL),
        region("above", ABOVE),
        region("increment", INCREMENT),
        region("greedy", signature([], [])),
        region("report", REPORT),
    ]
    return program(
        [method(f.handle.signature, f.handle.kernel.method, i) for i, f in enumerate(functions)],
        functions,
        weights=(Weight("exponent", (1,), floats(0, 3)[1:]),),
        libraries=(Library(platform or cpu.host_platform(), levels, code),),
    )


def with_caller(source, specs, *steps):
    """Adds a `forward` whose bytecode calls the regions."""
    caller = function(len(specs.inputs + specs.symbols), len(specs.outputs), *steps)
    methods = (method(specs, function=len(source.functions)),)
    return replace(source, methods=methods, functions=(*source.functions, caller))


def report(model):
    names = "level", "threads", "pool", "seed"
    return dict(zip(names, model.run("report").tolist(), strict=True))


def count_threads():
    return len(os.listdir("/proc/self/task"))


@pytest.mark.parametrize("open_model", [loaded, instantiate])
def test_a_kernel_runs_in_place_of_the_bytecode_at_any_size(build, open_model):
    model = open_model(toy(build()))
    inputs = [np.arange(size, dtype=np.float32)[::-1] for size in (3, 0, 1000, 3)]
    for x, y in [(x, model.run("scale", x)) for x in inputs]:
        np.testing.assert_array_equal(y, x * 8, strict=True)
    assert model.region_calls == {"native": 4}


def test_discovered_sizes_scalars_and_failures(build):
    model = loaded(toy(build()))
    kept, count = model.run("above", floats(1, 5, 2, 7), 2.5)
    with pytest.raises(ExecutionError, match=r"^NaN at 1 of 3 \{x\}$"):
        model.run("above", floats(9, np.nan, 9), 0)
    assert (kept.tolist(), count, type(count)) == ([5, 7], 2, int)
    assert model.run("above", floats(), 0)[0].shape == (0,)


def test_a_strided_input_that_a_kernel_writes_is_copied_back(build):
    transposed = ("LOADC", (1, 0)), ("OP", "aten::permute", 2, 1)
    x = np.zeros((2, 2), np.float32)
    loaded(with_caller(toy(build()), INCREMENT, *transposed, ("CALL", 2)))(x)
    assert x.tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize("spoil", [lambda x: x[:1], lambda x: x.astype("f8"), lambda x: 1.0])
def test_specs_are_checked_before_each_call(build, spoil):
    steps = ("STORE", 1), ("OP", "mylib::hook", 1, 1), ("MOVE", 1), ("CALL", 0)
    model = loaded(with_caller(toy(build()), SCALE, *steps))
    with temporary_ops({"mylib::hook": lambda x: x}):
        assert model(floats(1, 2)).tolist() == [8, 16]
    message = r"toy@1/scale#00 takes float32 \(2,\)"
    with temporary_ops({"mylib::hook": spoil}), pytest.raises(ExecutionError, match=message):
        model(floats(1, 2))


def test_running_out_of_memory_is_an_error(build):
    with pytest.raises(ExecutionError, match="out of memory"):
        loaded(toy(build())).run("greedy")


def test_concurrent_calls_each_have_an_arena(build):
    model = loaded(toy(build()))

    def is_right(value):
        return (model.run("scale", np.full(50_000 + value, value, np.float32)) == value * 8).all()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_right, range(64)))


def test_the_best_level_that_the_cpu_has_is_chosen(build, monkeypatch):
    wide = report(loaded(toy(build())))
    monkeypatch.setattr(cpu, "host_levels", lambda: ["narrow"])
    narrow = report(loaded(toy(build())))
    assert (wide["level"], narrow["level"]) == (2, 1)
    assert wide["seed"] != narrow["seed"]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"platform": "mips-plan9"}, {}, f"mips-plan9.*--target {cpu.host_platform()}"),
        ({"levels": ("wider",)}, {}, "wider.*--target"),
        ({"platform": "mips-plan9", "code": None}, {}, "--target"),
        ({}, {"allow_native": None}, "did not compile.*allow_native=True or --allow-native"),
        ({"code": None}, {"allow_native": None}, "separate library.*--kernels"),
    ],
)
def test_code_that_may_not_run_is_never_loaded(build, changes, options, message):
    source = toy(**{"code": build(), **changes})
    with loading_no_code(), pytest.warns(FallbackWarning, match=message) as warnings:
        model = rushlight.load(to_bytes(source), **options)
    assert [warning.filename for warning in warnings] == [__file__]
    assert model.run("scale", [1]) == [8]
    assert model.region_calls == {"reference": 1}
    with pytest.raises(BackendError, match=message):
        loaded(source, strict=True, **options)


def test_forbidding_code_is_quiet_and_covers_a_named_library():
    options = {"allow_native": False, "kernels": "unread.so"}
    assert loaded(toy(b"code"), **options).run("scale", [1]) == [8]
    with pytest.raises(BackendError, match="allow_native=False"):
        loaded(toy(b"code"), strict=True, **options)


def test_embedded_code_that_will_not_load_falls_back():
    with pytest.warns(FallbackWarning, match="cannot be loaded"):
        assert loaded(toy(b"not machine code")).run("scale", [1]) == [8]


def test_a_separate_library_is_found_by_id_and_read_afresh(build, tmp_path):
    path, other = tmp_path / "kernels.so", tmp_path / "other.so"
    other.write_bytes(build(version="2"))
    path.write_bytes(build())
    first = loaded(toy(None), kernels=[other, path])
    path.write_bytes(build(gain=10))
    second = loaded(toy(None), kernels=str(path))

    assert (first.run("scale", [1]), second.run("scale", [1])) == ([8], [80])
    with pytest.raises(BackendError, match=r"toy@1/scale#00 is not registered.*kernels="):
        loaded(toy(None))
    with pytest.raises(BackendError, match=r"toy@1/scale#00.*other\.so holds toy@2/scale#00"):
        loaded(toy(None), kernels=other)


def test_a_wrong_library_is_explained(build, tmp_path):
    path = tmp_path / "kernels.so"
    with pytest.raises(BackendError, match="No such file"):
        loaded(toy(None), kernels=path)
    with pytest.raises(InputError, match="kernels must be"):
        loaded(toy(None), kernels=build())
    for content, message in [
        (b"", "cannot be loaded"),
        (to_bytes(toy(None)), "cannot be loaded"),
        (build()[:1000], "truncated"),
        (build(name="something_else"), "not a library of Rushlight kernels"),
        (build(extra="-Dexp2f=system"), "needs the function system"),
        (build(abi=99), "ABI version 99.*version 1"),
    ]:
        path.write_bytes(content)
        with pytest.raises(BackendError, match=message):
            loaded(toy(None), kernels=path)


def test_pools_are_shared_and_code_and_threads_are_released(build):
    code, threads = loaded_code_bytes(), count_threads()
    single = loaded(toy(build()), threads=1)
    first, second = loaded(toy(build()), threads=7), loaded(toy(build(gain=10)), threads=7)

    assert (report(first)["threads"], report(single)["pool"]) == (7, 0)
    assert report(first)["pool"] == report(second)["pool"] != 0
    assert loaded_code_bytes() > code
    clone = second.clone()
    first.close()
    second.close()
    assert clone.run("scale", [1, 2]).tolist() == [80, 160]
    assert count_threads() == threads + 6
    clone.close()
    single.close()
    assert loaded_code_bytes() == code
    assert count_threads() <= threads + 1  # one that has been joined may linger


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_its_own_workers_and_seeds(build):
    model = loaded(toy(build()), threads=5)
    model.run("scale", [1, 2])
    parent = report(model)
    if (child := os.fork()) == 0:
        try:
            model.run("scale", [1, 2])
            os._exit(count_threads() + 10 * (report(model)["seed"] == parent["seed"]))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5


def test_inspect_lists_kernels_without_loading_them():
    found = rushlight.inspect(to_bytes(toy(b"code")))
    (kernel,) = found["methods"]["scale"]["kernels"]
    assert (kernel["id"], kernel["arena_bytes"]) == ("toy@1/scale#00", 0)
    assert found["targets"][0]["levels"] == ["wide", "narrow"]
