import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import rushlight
from rushlight.cli import app
from rushlight.format.dtypes import UINT8
from rushlight.format.program import StateSpec, Tree, TreeKind
from rushlight.format.writer import to_bytes
from rushlight.runtime import budget
from tests.harness import compile_program, save_and_load
from tests.ledger import empty_ledger
from tests.operators.guards import Guards
from tests.ptl.calls import load_calls
from tests.ptl.files import FIXTURES
from tests.runtime.assembly import function, leaf, method, program, signature, tensor
from tests.safety.assembly import Routine, Steps

MB = 1 << 20


def refused(limit):
    message = rf"may take {limit:,}\..*max_memory \(--max-memory\)"
    return pytest.raises(rushlight.ExecutionError, match=message)


def stranger_loads(file, **options):
    data = to_bytes(file)
    with empty_ledger():
        return rushlight.load(data, **{"threads": 1, **options})


def on_numpy(*code, **fields):
    return program([method(signature([], [tensor("y", 1)]), **fields)], [function(0, 1, *code)])


def call(name, *constants):
    return *(("LOADC", x) for x in constants), ("OP", f"aten::{name}", len(constants), 1)


def allocating(*sizes):
    steps = Steps()
    for size in sizes:
        steps.allocate(size)
    return steps.program()


def with_state(nbytes):
    return Steps().program(states=(StateSpec("s", UINT8, (nbytes,), None),))


def two_regions(nbytes):
    file = allocating(nbytes)
    region, _ = file.functions
    caller = function(0, 1, ("CALL", 0), "DROP", ("CALL", 2))
    methods = (replace(file.methods[0], function=3),)
    return replace(file, functions=(*file.functions, region, caller), methods=methods)


def repeated_result(nbytes):
    result = Tree(TreeKind.TUPLE, (leaf(0),) * 16)
    return on_numpy(*call("full", (nbytes // 16 // 4,), 1.0), result=result)


def long_routine(nbytes):
    """Each value is kept to the end, and takes a register of 16 KiB."""
    steps, routine = Steps(), Routine()
    columns = [routine.add("column", "int64") for _ in range(nbytes >> 14)]
    for column in columns:
        routine.add("neg", "int64", column)
    steps.nest(
        routine.store(routine.place(0), routine.constant(0, "float32")), steps.arguments, 1, 1
    )
    return steps.program()


GREEDY = {
    "a block": allocating,
    "several blocks": lambda n: allocating(*[n // 8] * 8),
    "an output": lambda n: Steps(outputs=[tensor("y", n // 4)]).program(),
    "state": with_state,
    "registers": long_routine,
    "aten::full": lambda n: on_numpy(*call("full", (n // 4,), 1.0)),
    "aten::empty": lambda n: on_numpy(*call("empty.memory_format", (n // 4,))),
    "a view, once copied": lambda n: on_numpy(
        *call("full", (1,), 1.0), ("LOADC", (n // 4,)), ("OP", "aten::expand", 2, 1)
    ),
    "one result many times": repeated_result,
}


@pytest.mark.parametrize("what", GREEDY)
def test_the_cap_covers(what):
    file = GREEDY[what](8 * MB)
    with refused(7 * MB):
        stranger_loads(file, max_memory=7 * MB)()
    model = stranger_loads(file, max_memory=9 * MB)
    results = [model() for _ in range(3)]  # those that the caller keeps do not count
    assert len(results) == 3


@pytest.mark.parametrize("what", sorted(GREEDY.keys() - {"registers"}))
def test_a_strangers_file_may_take_four_gibibytes_by_default(what):
    with refused(4 << 30):
        stranger_loads(GREEDY[what](1 << 40))()


def test_a_trusted_file_has_no_cap_unless_one_is_given(monkeypatch, tmp_path):
    monkeypatch.setattr(budget, "DEFAULT_MEMORY", MB)
    x, path = np.ones(MB, np.float32), tmp_path / "own.rush"
    compile_program(torch.neg, (torch.ones(MB),)).save(path)
    for allow_native in (None, True, False):
        assert rushlight.load(path, allow_native=allow_native)(x)[-1] == -1
    with refused(2 * MB):
        rushlight.load(path, max_memory=2 * MB)(x)
    with empty_ledger():
        assert rushlight.load(path, allow_native=True)(x)[-1] == -1
        with refused(MB):
            rushlight.load(path, allow_native=False)(x)


def test_a_block_counts_at_its_largest_and_a_refusal_leaves_the_model_usable():
    steps = Steps([tensor("a", "m"), tensor("b", "n")], m=(0, None), n=(0, None))
    for size in steps.arguments[2:4]:
        steps.allocate(size)
    model = steps.load(max_memory=8 * MB)
    small, large = np.zeros(1, np.float32), np.zeros(5 * MB, np.float32)
    model(large, small)
    with refused(8 * MB):
        model(large, large)
    assert model(small, large) == 0


def test_regions_share_the_cap_and_an_idle_one_gives_way():
    model = stranger_loads(two_regions(5 * MB), max_memory=8 * MB)
    model()
    assert model.region_calls["portable"] == 2
    assert 5 * MB < model._engine.budget.counts.used < 6 * MB


def test_concurrent_calls_share_the_cap():
    steps, entered, leave = Steps(), threading.Event(), threading.Event()

    def pause(x):
        entered.set()
        leave.wait()
        return x

    rushlight.register_op("safety::pause", pause)
    steps.add_object([1])
    steps.objects[0] = replace(
        function(1, 1, ("OP", "safety::pause", 1, 1)), handle=steps.objects[0].handle
    )
    block = steps.allocate(5 * MB)
    steps.call("call_object", number=0, buffers=[block, block], message="")
    with pytest.warns(rushlight.FallbackWarning):
        model = steps.load(max_memory=8 * MB)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(model)
        assert entered.wait(60)
        try:
            with refused(8 * MB):
                model.clone()()
        finally:
            leave.set()
    assert first.result() == model() == 0


def test_clones_share_the_cap_until_they_are_closed():
    model = stranger_loads(with_state(3 * MB), max_memory=8 * MB)
    twin = model.clone()
    with refused(8 * MB):
        model.clone()
    twin.close()
    assert model.clone()() == 0


def test_prepared_steps_are_counted_at_load_and_once_however_many_regions_share_them():
    file = long_routine(4096 << 14)
    with refused(MB // 4):
        stranger_loads(file, max_memory=MB // 4)
    stranger_loads(replace(file, functions=file.functions * 20), max_memory=4 * MB)


@pytest.mark.parametrize("backend", ["xnnpack"], indirect=True)
def test_the_cap_covers_xnnpacks_own_memory(backend):
    """Its input and its output are small, and what lies between them is not."""
    layers = torch.nn.Conv2d(1, 512, 1), torch.nn.ReLU(), torch.nn.Conv2d(512, 1, 1)
    x = torch.ones(1, 1, 64, 64)
    compiled = compile_program(torch.nn.Sequential(*layers), (x,), backend=backend)
    with refused(4 * MB):
        save_and_load(compiled, max_memory=4 * MB)
    model = save_and_load(compiled, max_memory=16 * MB)
    model(x.numpy())
    assert model.region_calls["xnnpack"] == 1


def test_the_cap_covers_a_ptl_file():
    path = FIXTURES / "sensor-traced.ptl"
    name, args, _ = load_calls(path.with_suffix(".npz"))[0]
    with refused(64):
        rushlight.load(path, max_memory=64).run(name, *args)


def test_the_cap_is_pickled_and_leaves_the_callers_own_arrays_alone(tmp_path):
    (path := tmp_path / "greedy.rush").write_bytes(to_bytes(allocating(2 * MB)))
    with refused(MB):
        pickle.loads(pickle.dumps(rushlight.load(path, max_memory=MB)))()
    assert np._core.multiarray.get_handler_name(np.ones(2 * MB)) == "default_allocator"


@pytest.mark.parametrize("limit", [0, -1, 1.5, "1G", True])
def test_a_bad_cap_is_refused(limit):
    with pytest.raises(rushlight.InputError, match="max_memory must be"):
        Steps().load(max_memory=limit)


@pytest.mark.parametrize(
    ("size", "status"), [("1.5M", 1), ("3MiB", 0), ("3000000", 0), ("0", 2), ("x", 2)]
)
def test_the_flag_takes_sizes(size, status, tmp_path):
    (path := tmp_path / "greedy.rush").write_bytes(to_bytes(allocating(2 * MB)))
    assert CliRunner().invoke(app, ["run", str(path), "--max-memory", size]).exit_code == status


def test_outputs_and_scratch_hold_nothing_from_elsewhere(monkeypatch):
    Guards().install(monkeypatch)  # whose memory is full of poison
    outputs = tensor("untouched", "n"), tensor("copied", "n"), tensor("placed", "found")
    steps, routine = Steps([tensor("x", "n")], outputs, ["found"], n=(0, None)), Routine()
    _, count, _, copied = steps.arguments
    steps.code += [
        ("LOAD", count.number),
        ("LOADC", 4),
        ("OP", "aten::mul.int", 2, 1),
        ("STORE", 1),
    ]
    scratch = steps.allocate(steps.arguments[0])
    routine.store(routine.place(0), routine.add("load", "float32", *routine.place(1)))
    steps.call(
        "nest", routine=routine, buffers=[copied, scratch], extents=[1, count], independent=0
    )
    steps.push(scratch)
    steps.push(count)
    model = steps.load()
    for length in (100, 5000, 100):
        assert not np.concatenate(model(np.ones(length, np.float32))).any()


@pytest.mark.parametrize(("length", "reads_its_result"), [(4, False), (8, True)])
def test_nor_do_those_of_a_step_that_usually_fills_them(monkeypatch, length, reads_its_result):
    Guards().install(monkeypatch)
    steps = Steps([tensor("x", 8)], (tensor("most", 8), tensor("at", 8, dtype="int64")))
    x, most, at = steps.arguments
    sizes = {"rows": 1, "length": length, "dtype": 6, "is_least": 0}
    values = most if reads_its_result else x
    steps.call("running_extreme", values=values, extremes=most, positions=at, **sizes)
    extremes, positions = steps.load()(np.zeros(8, np.float32))
    assert not extremes.any()
    assert positions.tolist() == [*range(length), *[0] * (8 - length)]


def test_numpy_hands_a_strangers_file_only_zeroed_memory():
    rushlight.register_op("safety::empty", lambda: np.empty(64, np.float32))
    code = *call("full", (64,), 7.0), "DROP", ("OP", "safety::empty", 0, 1)
    file = program([method(signature([], [tensor("y", 64)]))], [function(0, 1, *code)])
    assert not stranger_loads(file)().any()


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        (call("full", (1,), 1, "O"), "not a tensor's dtype"),
        (call("mul.int", (0,), 1 << 40), "mul.int failed"),
        (
            (
                ("LOADC", 3),
                *[("STORE", 1), ("LOAD", 1), ("LOAD", 1), ("OP", "aten::mul.int", 2, 1)] * 40,
            ),
            "does not fit 64 bits",
        ),
        (
            (
                *call("full", (1,), 1.0),
                ("LOADC", (5,)),
                *call("full", (1,), 2**62),
                ("OP", "aten::as_strided", 3, 1),
            ),
            "as_strided reaches",
        ),
    ],
    ids=["objects", "a list", "an integer", "strides that wrap round"],
)
def test_bytecode_cannot_get_round_the_meter(code, problem):
    with pytest.raises(rushlight.ExecutionError, match=problem):
        stranger_loads(on_numpy(*code))()
