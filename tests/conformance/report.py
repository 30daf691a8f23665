"""The shares that each backend passes, and the operator table of the manual."""

import re
from collections import Counter
from pathlib import Path

import torch

from tests.conformance.verdicts import ATOL, NOT_COUNTED, PASSING, RTOL, Outcome, Verdict

PATH = Path(__file__).parents[2] / "docs" / "operators.md"
DTYPE = "float32"
_PAGE = """\
# Operators

`make conformance` writes this page. An operator that Rushlight lacks is refused at compile time,
with the module and source line that use it. `register_op` supplies a custom operator.

## Results

PyTorch {version}, {dtype}.

{fixed}

{dynamic}

## Method

An entry is one function of PyTorch's own operator tests (OpInfo). Its samples are cut into
{samples} equal stretches, and a seeded choice from each is exported, compiled with the self-check
off, saved, loaded and run. Shapes, dtypes and the number of results must equal eager's, and values
must agree at rtol {rtol} and atol {atol}. An entry takes the worst verdict of its samples.
Each backend is compiled with `reference` after it, so that what it leaves can be seen.

| Verdict | Meaning |
|---|---|
| pass | Every sample agrees, and the backend ran all of it |
| pass using reference | Every sample agrees, and some operator ran in NumPy |
| refused | `compile` raises a `CompileError` |
| wrong | A result differs |
| crash | Any other exception, a dead process or a hang |
| not exportable | `torch.export` accepts none of the samples. Not counted |
| set aside | The result is random, uninitialised, sparse, complex or not unique. Not counted, \
unless it crashes or its shape, dtype or complex value is wrong |

The second run marks every axis of every tensor `Dim.AUTO`, and compiles the module. Each sample is
called at its own sizes, and then with its axes larger, smaller, 1 and 0: all together, in groups of
equal size, and singly. Every such call that eager accepts must agree with it or be refused. Its
values are excused only if eager's own move by half the tolerance when the inputs are rounded
differently. This run has four more verdicts.

| Verdict | Meaning |
|---|---|
| pass but for 0 or 1 | The only calls refused move an axis to or from 0 or 1, as when an operand \
begins to broadcast. Counted as passing |
| some sizes refused | Some other call is refused. Not passing |
| sizes fixed | Only the samples' own sizes run. Not passing |
| no other sizes | No sample has an axis that can vary above 1 in eager. Not counted |

`python -m tests.conformance --help` lists the options for other entries, dtypes and samples.
With `--sizes fixed`, a run of some backends or entries refreshes only their cells and counts, so
the others may describe an earlier version.

## Entries

The last column is the worst verdict with dynamic sizes, among the backends of the second table.

{entries}
"""


def _table(header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _share(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})" if whole else "none"


def _backends_of(results):
    return list(next(iter(results.values())))


def summary(results, sizes):
    backends = _backends_of(results)
    counts = [Counter(each[backend].verdict for each in results.values()) for backend in backends]
    passed = [sum(count[verdict] for verdict in PASSING) for count in counts]
    counted = [len(results) - sum(count[verdict] for verdict in NOT_COUNTED) for count in counts]
    rows = [["**Passing**", *map(_share, passed, counted)]]
    if sizes == "fixed":
        whole = [count[Verdict.PASS] for count in counts]
        rows.append(["**Of those, wholly on the backend**", *map(_share, whole, passed)])
    rows += [
        [verdict, *(count[verdict] for count in counts)]
        for verdict in Verdict
        if verdict >= Verdict.WRONG or any(count[verdict] for count in counts)
    ]
    return _table([f"Entries, with {sizes} sizes", *backends], rows)


def page(runs, samples):
    def worst(outcomes):
        verdict = max(outcomes.values()).verdict
        return Verdict.PASS if verdict is Verdict.PASS_USING_REFERENCE else verdict

    last_column = {name: worst(outcomes) for name, outcomes in runs["dynamic"].items()}
    return _page(runs["fixed"], summary(runs["dynamic"], "dynamic"), last_column, samples)


def refreshed(old, results, order, samples):
    """The page with these outcomes at fixed sizes. A backend that it lacks needs every entry."""
    _, dynamic, *_, entries = re.findall(r"(?m)^\|.*(?:\n\|.*)*", old)
    header, _, *rows = (line.strip("| ").split(" | ") for line in entries.splitlines())
    fixed, last_column = {}, {}
    for quoted, *cells, last in rows:
        name = quoted.strip("`")
        known = dict(zip(header[1:-1], map(_outcome_in, cells), strict=True))
        fixed[name], last_column[name] = known | results.get(name, {}), last
    backends = [backend for backend in order if all(backend in each for each in fixed.values())]
    fixed = {name: {backend: each[backend] for backend in backends} for name, each in fixed.items()}
    return _page(fixed, dynamic, last_column, samples)


def _cell(outcome):
    is_aside = outcome.verdict is Verdict.SET_ASIDE
    return f"{outcome.verdict}: {outcome.detail}" if is_aside else outcome.verdict


def _outcome_in(cell):
    verdict, _, detail = cell.partition(": ")
    return Outcome(Verdict[verdict.upper().replace(" ", "_")], detail)


def _page(fixed, dynamic, last_column, samples):
    rows = (
        [f"`{name}`", *map(_cell, fixed[name].values()), last_column[name]]
        for name in sorted(fixed, key=str.lower)
    )
    return _PAGE.format(
        version=torch.__version__.partition("+")[0],
        dtype=DTYPE,
        fixed=summary(fixed, "fixed"),
        dynamic=dynamic,
        samples=samples,
        rtol=RTOL,
        atol=ATOL,
        entries=_table(["Entry", *_backends_of(fixed), "dynamic sizes"], rows),
    )
