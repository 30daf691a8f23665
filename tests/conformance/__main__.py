"""Runs PyTorch's OpInfo samples on each backend. A float32 run updates docs/operators.md."""

import argparse
import random
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from rushlight.format.atomic import atomic_write
from rushlight.runtime.binding.pool import usable_cores
from tests.conformance import report
from tests.conformance.entries import entries
from tests.conformance.journal import Journal
from tests.conformance.verdicts import NOT_COUNTED, PASSING, Verdict
from tests.conformance.workers import judge_all
from tests.harness import BACKENDS, PARTIAL_BACKENDS
from tests.ledger import empty_ledger

_DTYPES = (report.DTYPE, "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_DTYPES += ("complex64", "complex128")
_LEAST_SAMPLES = 3
_BACKENDS = (*BACKENDS, *PARTIAL_BACKENDS)
_SIZES = ("fixed", "dynamic")


def _parser():
    parser = argparse.ArgumentParser("python -m tests.conformance", description=__doc__)
    option = parser.add_argument
    option("patterns", nargs="*", help="entries to run, such as 'nn.functional.conv*'")
    option("--backend", action="append", choices=_BACKENDS, help="may be repeated; default: all")
    option("--sizes", action="append", choices=_SIZES, help="may be repeated; default: both")
    option("--dtype", default=report.DTYPE, choices=_DTYPES)
    option("--samples", type=int, default=_LEAST_SAMPLES, help="for each entry; 0 means all")
    option("--slice", type=int, help="run only this many entries, chosen by the seed")
    option("--seed", type=int, default=0)
    option("--jobs", type=int, default=usable_cores(), help="worker processes")
    option("--journal", type=Path, help="keep outcomes in this file, and skip those that it has")
    option(
        "--again", choices=("failed", "all"), help="entries to judge though the journal has them"
    )
    return parser


def _run(names, backends, sizes, options):
    settings = options.dtype, options.samples, options.seed, sizes == "dynamic"
    journal = Journal(options.journal, settings)

    def is_due(name):
        known = journal.results.get(name, {})
        if options.again == "all" or not known.keys() >= set(backends):
            return True
        return options.again == "failed" and any(_is_failure(known[b]) for b in backends)

    due = list(filter(is_due, names))
    for done, (name, outcomes) in enumerate(judge_all(due, options.jobs, backends, *settings), 1):
        journal.add(name, outcomes)
        for outcome in filter(_is_failure, sorted(set(outcomes.values()))):
            where = ", ".join(backend for backend in backends if outcomes[backend] == outcome)
            progress = f"[{done}/{len(due)} {sizes}]"
            print(progress, f"{name} on {where}:", outcome.verdict, outcome.detail, flush=True)
    results = {name: {b: journal.results[name][b] for b in backends} for name in names}
    print(report.summary(results, sizes))
    return results


def _is_failure(outcome):
    return outcome.verdict not in PASSING | NOT_COUNTED


def _publish(runs, options, is_full):
    if is_full and options.samples >= _LEAST_SAMPLES:
        text = report.page(runs, options.samples)
    elif options.sizes == ["fixed"] and options.samples == _LEAST_SAMPLES and not options.seed:
        text = report.refreshed(report.PATH.read_text(), runs["fixed"], _BACKENDS, options.samples)
    else:
        return
    with atomic_write(report.PATH) as file:
        file.write(text.encode())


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

    runs = {sizes: _run(names, backends, sizes, options) for sizes in options.sizes or _SIZES}
    if options.dtype == report.DTYPE:
        _publish(runs, options, is_full=names == every and not (options.backend or options.sizes))
    verdicts = {o.verdict for run in runs.values() for each in run.values() for o in each.values()}
    return 1 if max(verdicts) >= Verdict.WRONG else 0


if __name__ == "__main__":
    with empty_ledger():
        sys.exit(main())
