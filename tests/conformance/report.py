"""The shares that each backend passes, and the operator table of the manual."""

from collections import Counter

import torch

from tests.conformance.verdicts import ATOL, NOT_COUNTED, PASSING, RTOL, Verdict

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

## Entries

The last column is the worst verdict of any backend with dynamic sizes.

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


def page(runs, dtype, samples):
    backends = _backends_of(runs["fixed"])

    def cell(outcome):
        is_aside = outcome.verdict is Verdict.SET_ASIDE
        return f"{outcome.verdict}: {outcome.detail}" if is_aside else outcome.verdict

    def row(name):
        worst = max(runs["dynamic"][name].values()).verdict
        dynamic = Verdict.PASS if worst is Verdict.PASS_USING_REFERENCE else worst
        return [f"`{name}`", *(cell(runs["fixed"][name][b]) for b in backends), dynamic]

    rows = map(row, sorted(runs["fixed"], key=str.lower))
    return _PAGE.format(
        version=torch.__version__.partition("+")[0],
        dtype=dtype,
        **{sizes: summary(results, sizes) for sizes, results in runs.items()},
        samples=samples,
        rtol=RTOL,
        atol=ATOL,
        entries=_table(["Entry", *backends, "dynamic sizes"], rows),
    )
