"""Runs PyTorch's OpInfo samples on each backend. A full float32 run rewrites docs/operators.md."""

import argparse
import random
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from rushlight.format.atomic import atomic_write
from rushlight.runtime.cpu import usable_cores
from tests.conformance import report
from tests.conformance.entries import entries
from tests.conformance.judge import Verdict
from tests.conformance.workers import judge_all
from tests.support import BACKENDS, DELEGATES

_PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
_DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_LEAST_SAMPLES = 3
_BACKENDS = (*BACKENDS, *DELEGATES)


def _parser():
    parser = argparse.ArgumentParser("python -m tests.conformance", description=__doc__)
    option = parser.add_argument
    option("patterns", nargs="*", help="entries to run, such as 'nn.functional.conv*'")
    option("--backend", action="append", choices=_BACKENDS, help="may be repeated; default: all")
    option("--dtype", default=_DTYPES[0], choices=_DTYPES)
    option("--samples", type=int, default=_LEAST_SAMPLES, help="for each entry; 0 means all")
    option("--slice", type=int, help="run only this many entries, chosen by the seed")
    option("--seed", type=int, default=0)
    option("--jobs", type=int, default=usable_cores(), help="worker processes")
    return parser


def main():
    parser = _parser()
    options = parser.parse_args()
    backends = options.backend or list(_BACKENDS)
    every = list(entries(options.dtype))
    names = [name for name in every if any(fnmatchcase(name, p) for p in options.patterns or "*")]
    if options.slice:
        names = random.Random(options.seed).sample(names, min(options.slice, len(names)))
    if not names:
        parser.error(f"no {options.dtype} entry matches {' or '.join(options.patterns)}")

    results = {}
    settings = options.dtype, options.samples, options.seed
    for name, outcomes in judge_all(names, options.jobs, backends, *settings):
        results[name] = outcomes
        for backend, outcome in outcomes.items():
            if outcome.verdict not in (Verdict.PASS, Verdict.NOT_EXPORTABLE, Verdict.SET_ASIDE):
                progress = f"[{len(results)}/{len(names)}]"
                print(
                    progress, f"{name} on {backend}:", outcome.verdict, outcome.detail, flush=True
                )
    print(report.summary(results, backends))

    is_full = names == every and not options.backend and options.dtype == _DTYPES[0]
    if is_full and options.samples >= _LEAST_SAMPLES:
        with atomic_write(_PAGE) as file:
            file.write(report.page(results, backends, options.dtype, options.samples).encode())
    verdicts = {outcome.verdict for outcomes in results.values() for outcome in outcomes.values()}
    return 1 if max(verdicts) >= Verdict.WRONG else 0


if __name__ == "__main__":
    sys.exit(main())
