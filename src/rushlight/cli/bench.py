"""`rushlight bench`."""

import json
import time
from collections.abc import Callable
from typing import Annotated

import numpy as np
import typer

from rushlight.cli import options, terminal
from rushlight.cli.inputs import Values, are_media, as_call, read_values
from rushlight.cli.samples import sample_values
from rushlight.errors import ExecutionError
from rushlight.runtime.cpu import usable_cores
from rushlight.runtime.loader import load
from rushlight.tasks.predict import prepare

_WARM_UP_RUNS, _WARM_UP_SECONDS = 2, 0.2
_FEWEST_RUNS, _SECONDS = 10, 2.0


def command(
    file: options.File,
    inputs: options.Inputs = None,
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Calls to time. By default, two seconds' worth."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    method_name: options.MethodName = None,
    threads: options.Threads = None,
    kernels: options.Kernels = None,
    strict: options.Strict = False,
    no_native: options.NoNative = False,
) -> None:
    """Time a compiled model, on made-up inputs if none are given."""
    model = load(file, threads=threads, kernels=kernels, allow_native=not no_native, strict=strict)
    name = options.choose_method(model, method_name)
    method, words = model.program.find_method(name), inputs or []
    if are_media(model.program, words) and method:
        values = Values(named=prepare(model.program, method, words))
    else:
        values = sample_values(method) if method and not words else read_values(words)
    args, kwargs = as_call(method, values)
    arrays = [v for v in (*values.positional, *values.named.values()) if isinstance(v, np.ndarray)]
    is_mutating = not method or any(spec.is_mutated for spec in method.signature.inputs)
    originals = [(array, array.copy()) for array in arrays if is_mutating]

    def time_call() -> float:
        """From the same state and inputs each time, or a cache would fill up."""
        if not method or method.states:
            model.reset()
        for array, original in originals:
            array[...] = original
        start = time.perf_counter()
        model.run(name, *args, **kwargs)
        return time.perf_counter() - start

    try:
        _repeat(time_call, _WARM_UP_RUNS, _WARM_UP_SECONDS)
    except ExecutionError as error:
        if words:
            raise
        raise ExecutionError(f"{error} These inputs were made up: give real ones.") from error
    seconds = _repeat(time_call, runs or _FEWEST_RUNS, 0 if runs else _SECONDS)
    least, low, median, high, most = (1e3 * np.percentile(seconds, [0, 10, 50, 90, 100])).tolist()
    threads = threads or usable_cores()

    if as_json:
        report = {
            "method": name,
            "shapes": [list(array.shape) for array in arrays],
            "threads": threads,
            "runs": len(seconds),
            "median_ms": median,
            "p10_ms": low,
            "p90_ms": high,
            "min_ms": least,
            "max_ms": most,
        }
        print(json.dumps(report, indent=2))
        return
    shapes = ", ".join(str(list(array.shape)) for array in arrays)
    terminal.say(f"{name}({shapes}): median {median:.4g} ms", "bold")
    terminal.say(f"  10th to 90th percentile {low:.4g} to {high:.4g} ms, fastest {least:.4g} ms")
    terminal.say(f"  runs: {len(seconds)}, threads: {threads}")


def _repeat(time_call: Callable[[], float], fewest: int, duration: float) -> list[float]:
    deadline = time.perf_counter() + duration
    seconds: list[float] = []
    while len(seconds) < fewest or time.perf_counter() < deadline:
        seconds.append(time_call())
    return seconds
