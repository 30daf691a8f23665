"""`rushlight profile`."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from rushlight.cli import options, terminal
from rushlight.cli.calls import RepeatedCall
from rushlight.format.atomic import atomic_write
from rushlight.runtime.backends.base import Timing
from rushlight.runtime.profiling import profiling


class _Row(NamedTuple):
    kernel: str
    backend: str
    calls: int
    ms: float
    gflops: float
    gbps: float

    def cells(self, total: float) -> tuple[str, ...]:
        times = f"{self.ms:.3f}", f"{self.ms / (total or 1):.1%}"
        rates = f"{self.gflops:.1f}", f"{self.gbps:.1f}"
        return *times, *rates, str(self.calls), self.backend, self.kernel


@options.spliced
def command(
    opening: options.Opening,
    inputs: options.Inputs = None,
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="Calls to take medians of.")] = 9,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="Rows to show. 0 is all.")] = 25,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write a Chrome trace, for Perfetto."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every kernel as JSON.")] = False,
    method_name: options.MethodName = None,
) -> None:
    """Time each kernel of a compiled model, on made-up inputs if none are given."""
    with profiling() as timings:
        model = opening.load()
    call = RepeatedCall(model, method_name, inputs or [])
    call.warm_up()
    calls = []
    for _ in range(runs):
        timings.clear()
        calls.append((call.time(), list(timings)))
    rows = _summarise([each for _, each in calls])
    if output is not None:
        _, typical = sorted(calls, key=lambda each: each[0])[runs // 2]
        with atomic_write(output) as stream:
            stream.write(json.dumps(_chrome_trace(call.name, typical)).encode())
    if as_json:
        kernels = [row._asdict() for row in rows]
        print(json.dumps({"method": call.name, "runs": runs, "kernels": kernels}, indent=2))
        return
    total = sum(row.ms for row in rows)
    terminal.say(f"{call}: {total:.4g} ms in {len(rows)} kernels", "bold")
    shown = sorted(rows, key=lambda row: -row.ms)[: top or None]
    header = "ms", "share", "GFLOP/s", "GB/s", "calls", "backend", "kernel"
    terminal.table([header, *(row.cells(total) for row in shown)], ">>>>><<")
    if len(shown) < len(rows):
        terminal.say(f"  and {len(rows) - len(shown)} more, which --top 0 shows")


def _summarise(calls: Sequence[Sequence[Timing]]) -> list[_Row]:
    """A row for each label, in order of first use."""
    groups: defaultdict[tuple[str, str], dict[int, list[Timing]]] = defaultdict(dict)
    for number, timings in enumerate(calls):
        for timing in timings:
            groups[timing.label, timing.backend].setdefault(number, []).append(timing)
    rows = []
    for (label, backend), by_call in groups.items():
        first, *_ = by_call.values()
        seconds = statistics.median(sum(s.seconds for s in each) for each in by_call.values())
        per_nanosecond = 1e-9 / seconds if seconds > 0 else 0
        gflops = sum(timing.flops for timing in first) * per_nanosecond
        gbps = sum(timing.nbytes for timing in first) * per_nanosecond
        rows.append(_Row(label, backend, len(first), 1e3 * seconds, gflops, gbps))
    return rows


def _chrome_trace(method: str, timings: Sequence[Timing]) -> dict[str, object]:
    origin = min((timing.start for timing in timings), default=0)
    events = [
        {
            "name": timing.label,
            "cat": timing.backend,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": 1e6 * (timing.start - origin),
            "dur": 1e6 * timing.seconds,
            "args": {"flops": timing.flops, "bytes": timing.nbytes},
        }
        for timing in timings
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms", "otherData": {"method": method}}
