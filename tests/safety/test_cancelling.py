"""Each call here would run for years, unless it is said otherwise."""

import itertools
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
import torch

import rushlight
from rushlight.format.dtypes import CODE_OF_DTYPE, FLOAT32, INT64
from rushlight.format.routines import OPCODES
from tests.harness import assert_ran_on, compile_and_load
from tests.runtime import assembly
from tests.runtime.assembly import tensor
from tests.safety.assembly import Routine, Steps

MOST = 2**31 - 1
ENTER_C = "calls.py", "regions.py", "shortcut.py"


def await_kernel(thread):
    """Until the thread is seen twice at one instruction of the code that enters C."""
    last = None
    while True:
        frame = sys._current_frames()[thread]
        if Path(frame.f_code.co_filename).name in ENTER_C and frame.f_lasti == last:
            return
        last = frame.f_lasti
        time.sleep(0.005)


def assert_ctrl_c_stops(call, *arguments):
    def press():
        await_kernel(threading.main_thread().ident)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        call(*arguments)


def loop(steps, body=()):
    steps.code += [("LOADC", 0), ("LOADC", 2**62), ("LOADC", 1), ("LOOP", 4 + len(body), 2)]
    steps.code += ["DROP", *body, ("LOADC", 1), ("JMP", -3 - len(body))]


def reduction_on_a_worker(steps):
    """The caller's share is short, so it is left waiting."""
    routine = Routine()
    zero, vast, short = map(routine.constant, (0, 2**61, 2**16))
    own = routine.add("mul", INT64, vast, routine.add("outer", INT64, 0))
    start = routine.add("loop", INT64, zero, routine.add("add", INT64, own, short), vast, 0)
    total = routine.add("reduce", INT64, start, zero, start, OPCODES["add"])
    routine.store(routine.place(0), total, INT64)
    steps.nest(routine, [steps.allocate(8)], 2, 1, 1, independent=1)


def epilogue(steps, columns):
    routine = Routine()
    routine.store(routine.place(0), routine.add("sum", FLOAT32))
    return {"routine": routine, "buffers": [steps.allocate(4 * columns)]}


def product(steps):
    memory = steps.allocate(4 * 1024 * 128)
    steps.call(
        "product",
        **epilogue(steps, 1024),
        left=memory,
        right=memory,
        left_start=0,
        right_start=0,
        batches=(99, 0, 0),
        depth=128,
        columns=1024,
        axes=(MOST, MOST, 0, 1, 1, 1, 0),
        dtype=CODE_OF_DTYPE[FLOAT32],
        may_skip_zeros=0,
    )


def one_line_of_a_depthwise(steps):
    memory = steps.allocate(4 * 16 * 4096)
    steps.call(
        "depthwise",
        **epilogue(steps, 16),
        source=memory,
        weights=memory,
        start=0,
        channels=16,
        axes=(MOST, MOST, 0, 4096, 1, 1, 0),
        dtype=CODE_OF_DTYPE[FLOAT32],
    )


def attention(steps):
    buffers = "query key value result key_scales value_scales".split()
    steps.call(
        "attend",
        **dict.fromkeys(buffers, steps.allocate(4 * 64)),
        routine=None,
        starts=(0,) * 4,
        steps=(0,) * 4,
        batches=(),
        queries=MOST,
        keys=MOST,
        depth=64,
        features=64,
        lead=0,
        gives_nan=0,
        dtype=CODE_OF_DTYPE[FLOAT32],
        scale=1.0,
    )


def calls_that_double(steps, last=18):
    for number in range(2, last + 1):
        calls = [("CALL", number + 1)] * 2 * (number < last)
        steps.callees.append(assembly.function(0, 0, *calls))
    loop(steps, [("CALL", 2)])


def test_calls_that_would_take_years_with_no_loop_are_refused():
    steps = Steps()
    calls_that_double(steps, 63)
    with pytest.raises(rushlight.FileError, match="it is too large"):
        steps.load()


@pytest.mark.parametrize(
    "add",
    [loop, reduction_on_a_worker, product, one_line_of_a_depthwise, attention, calls_that_double],
)
def test_ctrl_c_stops_any_steps_and_leaves_the_threads_free(add, interruptible):
    steps = Steps()
    add(steps)
    model = steps.load(threads=2)
    for _ in range(2):  # the second takes the shortcut
        assert_ctrl_c_stops(model)


def test_ctrl_c_stops_a_sort_within_one_row(interruptible):
    """This one would take half a second."""
    count = 1 << 23
    ports = {"values": count, "skipped": 1, "positions": count}
    steps = Steps([tensor(x, size, dtype="int64", is_mutated=True) for x, size in ports.items()])
    buffers = dict(zip(ports, steps.arguments, strict=False))
    sizes = {"rows": 1, "length": count, "kept": count}
    steps.call("sort", **buffers, **sizes, dtype=CODE_OF_DTYPE[INT64], is_descending=0)
    values, order = np.random.randint(1 << 62, size=count), np.zeros(count, np.int64)
    assert_ctrl_c_stops(steps.load(), values, np.zeros(1, np.int64), order)
    assert not order.any()


class Halving(torch.nn.Module):
    """It never ends on an infinity."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        (x,) = torch.while_loop(lambda x: x.sum() > self.calls, lambda x: (x / 2,), (x,))
        return x


ENDLESS, FOUR = np.float32([np.inf]), np.float32([4])


@pytest.fixture(scope="module", params=["native", "portable", "reference"])
def halving(request):
    model = compile_and_load(Halving(), (torch.ones(1),), backend=request.param)
    assert model(FOUR) == 1
    assert_ran_on(model, request.param)
    return model


def assert_serves_again(model):
    try:
        assert model(FOUR) in (1, 2)
    except rushlight.StateError:
        model.reset()
        assert model(FOUR) == 1


@pytest.mark.parametrize("halving", ["native", "portable"], indirect=True)
def test_ctrl_c_stops_a_while_loop_and_releases_the_state(halving, interruptible):
    halving.reset()
    assert_ctrl_c_stops(halving, ENDLESS)
    assert_serves_again(halving)


def is_interrupted_at(moment, call):
    """Python takes a signal as one of its functions begins, or as one of C's returns."""
    moments = itertools.count()

    def watch(frame, event, _):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("halving", ["native", "portable"], indirect=True)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_moment_of_a_call_leaves_no_lock_held(halving):
    for moment in itertools.count():
        if not is_interrupted_at(moment, lambda: halving(FOUR)):
            break
        resetting = threading.Thread(target=halving.reset, daemon=True)
        resetting.start()
        resetting.join(30)
        assert not resetting.is_alive(), f"reset() hangs after moment {moment}"
        assert halving(FOUR) == 1
    assert moment > 2
    halving.reset()


def cancel_until_done(model, calls):
    while wait(calls, timeout=0.02).not_done:
        model.cancel()
    for call in calls:
        with pytest.raises(rushlight.CancelledError, match=r"stopped by the model's cancel\(\)"):
            call.result()


def test_cancel_stops_the_calls_in_flight_but_not_a_clones_or_later_ones(halving):
    halving.reset()
    twin = halving.clone()
    with ThreadPoolExecutor() as threads:
        twins_call = threads.submit(twin, ENDLESS)
        cancel_until_done(halving, [threads.submit(halving, ENDLESS)])
        has_gone_on = not twins_call.done()
        cancel_until_done(twin, [twins_call])
    assert has_gone_on
    assert_serves_again(halving)


def test_cancel_stops_concurrent_calls_and_those_that_take_the_shortcut():
    steps = Steps()
    loop(steps)
    model = steps.load()
    with ThreadPoolExecutor() as threads:
        for _ in range(2):
            cancel_until_done(model, [threads.submit(model) for _ in range(2)])


@pytest.mark.slow
def test_cancel_stops_a_native_run_of_steps_with_no_loop():
    """This one would take seconds."""

    def powers(x):
        y = x
        for _ in range(40):
            y = y @ x
        return y

    side = torch.export.Dim("side", max=4096)
    model = compile_and_load(powers, (torch.ones(8, 8),), dynamic_shapes=[{0: side, 1: side}])
    with ThreadPoolExecutor() as threads:
        cancel_until_done(model, [threads.submit(model, np.zeros((3000, 3000), np.float32))])
    assert_ran_on(model, "native")
