"""`rushlight bench`."""

import json
from typing import Annotated

import numpy as np
import typer

from rushlight.cli import options, terminal
from rushlight.cli.calls import RepeatedCall
from rushlight.runtime.binding.pool import usable_cores

_FEWEST_RUNS, _SECONDS = 10, 2.0


@options.spliced
def command(
    opening: options.Opening,
    inputs: options.Inputs = None,
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Calls to time. By default, two seconds' worth."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    method_name: options.MethodName = None,
) -> None:
    """Time a compiled model, on made-up inputs if none are given."""
    model = opening.load()
    call = RepeatedCall(model, method_name, inputs or [])
    call.warm_up()
    seconds = call.repeat(runs or _FEWEST_RUNS, 0 if runs else _SECONDS)
    least, low, median, high, most = (1e3 * np.percentile(seconds, [0, 10, 50, 90, 100])).tolist()
    threads = opening.threads or usable_cores()

    if as_json:
        report = {
            "method": call.name,
            "shapes": call.shapes,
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
    terminal.say(f"{call}: median {median:.4g} ms", "bold")
    terminal.say(f"  10th to 90th percentile {low:.4g} to {high:.4g} ms, fastest {least:.4g} ms")
    terminal.say(f"  runs: {len(seconds)}, threads: {threads}")
