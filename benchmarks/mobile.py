"""Checks torchvision's networks as .ptl files, migrates them, and times both forms.

It needs Debian 12's python3-torch and python3-torchvision, which write and time the files.
"""

import argparse
import statistics
import subprocess
from pathlib import Path

import numpy as np

import rushlight
from benchmarks import timing
from benchmarks.engines import BUILD
from tests.harness import assert_matches
from tests.ptl.calls import load_calls

OLD_PYTHON = "/usr/bin/python3"
FOLDER = BUILD / "mobile"
_TIMER = """
import sys, time, torch
from torch.jit.mobile import _load_for_lite_interpreter
torch.set_num_threads(1)
model, x = _load_for_lite_interpreter(sys.argv[1]), torch.randn(1, 3, 224, 224)
with torch.inference_mode():
    for _ in sys.stdin:
        start = time.perf_counter()
        model(x)
        print(time.perf_counter() - start, flush=True)
"""


def migrated(path: Path) -> rushlight.Model:
    """Compiled on one input, and checked on the other."""
    first, second = load_calls(path.with_suffix(".npz"))
    assert_matches(rushlight.load(path, strict=True)(*first.args), first.result)
    rushlight.compile(path, first.args).save(path.with_suffix(".rush"))
    model = rushlight.load(path.with_suffix(".rush"), threads=1, strict=True)
    assert_matches(model(*second.args), second.result)
    return model


def milliseconds(path: Path, model: rushlight.Model) -> tuple[float, float]:
    """Ours, and those that PyTorch 1.13 measures for itself between our turns."""
    x, theirs = np.ones((1, 3, 224, 224), np.float32), []
    command = [OLD_PYTHON, "-c", _TIMER, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as old:

        def run_old() -> list[np.ndarray]:
            old.stdin.write(b"\n")
            old.stdin.flush()
            theirs.append(1e3 * float(old.stdout.readline()))
            return []

        medians = timing.median_milliseconds({"ours": lambda: model(x), "old": run_old}, rounds=3)
    return medians["ours"], statistics.median(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mobile", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="such as 'mobilenet_v2-*'")
    pattern = parser.parse_args().pattern
    if not FOLDER.exists():
        subprocess.run([OLD_PYTHON, "-m", "tests.ptl.writer", "networks", FOLDER], check=True)
    print("| File | Migrated (ms) | PyTorch 1.13 (ms) |\n|---|---:|---:|")
    for path in sorted(FOLDER.glob(f"{pattern}.ptl")):
        ours, theirs = milliseconds(path, migrated(path))
        print(f"| {path.stem} | {ours:.1f} | {theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
