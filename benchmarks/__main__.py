"""Compares Rushlight with its peers, and prints a Markdown table of median milliseconds."""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import transformers

from benchmarks import timing
from benchmarks.engines import CURRENT_XNNPACK, PEERS, Engine, Rushlight
from benchmarks.models import MODELS, MORE_MODELS
from benchmarks.peak import multiply_adds
from rushlight.runtime import cpu
from rushlight.runtime.binding.pool import usable_cores
from rushlight.runtime.xnnpack import VARIABLE, describe_library

OURS, DYNAMIC, PORTABLE = "rushlight", "rushlight, dynamic", "portable"
BASELINE = "onnxruntime"
"""The portable tier's peer, since it runs no code from its files either."""
EVERY_MODEL = MODELS | MORE_MODELS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*EVERY_MODEL, "all"], default=[*MODELS])
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=["onnxruntime", "openvino", "eager"]
    )
    parser.add_argument(
        "--backends",
        nargs="+",
        choices=["native", "xnnpack"],
        default=["native"],
        help="Rushlight's, in order of preference",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=11, help="how many turns each engine takes")
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    if "all" in options.models:
        options.models = list(EVERY_MODEL)
    return options


def cpu_name() -> str:
    details = Path("/proc/cpuinfo")
    found = details.exists() and re.search(r"^model name\s*: (.+)", details.read_text(), re.M)
    return found[1] if found else platform.processor() or platform.machine()


def ratio(first: float | None, second: float | None) -> str:
    return f"{first / second:.2f}" if first and second else ""


def measure(
    name: str,
    backends: Sequence[str],
    peers: Sequence[str],
    thread_counts: Sequence[int],
    rounds: int,
) -> Iterator[list[str]]:
    """One row of the table for each thread count."""
    workload = EVERY_MODEL[name]()
    expected = workload.run_eagerly()
    ours = Rushlight(name, workload, backends)
    engines: dict[str, Engine] = {OURS: ours}
    if workload.dynamic_source:
        engines[DYNAMIC] = Rushlight(name, workload, backends, dynamic=True)
    for peer in peers:
        try:
            engine = PEERS[peer](name, workload)
            timing.check({peer: engine.runner(1)}, expected)
            engines[peer] = engine
        except Exception as error:
            print(f"{name}: {peer} is left out: {str(error)[:200]!r}", file=sys.stderr)
    spin, spin_flops = multiply_adds()
    for threads in thread_counts:
        runners = {label: engine.runner(threads) for label, engine in engines.items()}
        if "xnnpack" not in backends:  # which needs no trust, and so would still run
            runners[PORTABLE] = ours.portable_runner(threads)
        timing.check(runners, expected)
        medians = timing.median_milliseconds(runners | {"peak": spin}, rounds)
        best = min((medians[peer] for peer in peers if peer in medians), default=None)
        share = ours.flops / medians[OURS] / (threads * spin_flops / medians["peak"])
        row = [
            name,
            str(threads),
            *(
                f"{medians[e]:.3g}" if e in medians else ""
                for e in (OURS, DYNAMIC, PORTABLE, *peers)
            ),
            ratio(best, medians[OURS]),
            f"{timing.paired_ratio(runners[PORTABLE], runners[OURS]):.2f}"
            if PORTABLE in runners
            else "",
            ratio(medians.get(BASELINE), medians.get(PORTABLE)),
            f"{share:.0%}",
            f"{ours.compile_seconds:.1f}",
            f"{ours.path.stat().st_size / 1e6:.1f}",
        ]
        print(*row, sep=" | ", file=sys.stderr)
        yield row


def main() -> None:
    options = parse_options()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    peers = options.peers
    ours = f"Rushlight ran on {' and '.join(options.backends)}"
    if "xnnpack" in options.backends:
        if CURRENT_XNNPACK.exists():
            os.environ.setdefault(VARIABLE, str(CURRENT_XNNPACK))
        ours += f", with {Path(describe_library().partition(',')[0]).name}"
    header = [
        "Model",
        "Threads",
        OURS,
        DYNAMIC,
        PORTABLE,
        *peers,
        "Speed-up",
        "Portable / native",
        "Portable's speed-up",
        "Of peak",
        "Compile (s)",
        "File (MB)",
    ]
    with tempfile.TemporaryDirectory() as cache:
        # An earlier run's build cache would flatter the compile times.
        os.environ["RUSHLIGHT_CACHE_DIR"] = cache
        rows = [
            row
            for name in options.models
            for row in measure(name, options.backends, peers, options.threads, options.rounds)
        ]
    for row in (header, ["---"] + ["---:"] * (len(header) - 1), *rows):
        print(f"| {' | '.join(row)} |")
    packages = ["torch" if peer == "eager" else peer for peer in peers]
    print(
        f"\nMedian milliseconds over {options.rounds} interleaved rounds, in float32. "
        "The speed-up is over the fastest peer. Portable is the same file with "
        "allow_native=False, and its speed-up is over ONNX Runtime. "
        f"{ours}."
        f"\n{cpu_name()} ({cpu.host_levels()[0]}, {usable_cores()} cores); "
        + ", ".join(f"{package} {version(package)}" for package in packages)
        + "."
    )


if __name__ == "__main__":
    main()
