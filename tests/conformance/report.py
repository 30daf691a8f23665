"""The shares that each backend passes, and the operator table of the manual."""

from collections import Counter

import torch

from tests.conformance.judge import ATOL, RTOL, Verdict

_PAGE = """\
# Operators

`make conformance` writes this page. An operator that Rushlight lacks is refused at compile time,
with the module and source line that use it. `register_op` supplies a custom operator.

## Results

PyTorch {version}, {dtype}.

{summary}

## Method

An entry is one function of PyTorch's own operator tests (OpInfo). Its samples are cut into
{samples} equal stretches, and a seeded choice from each is exported, compiled with the self-check
off, saved, loaded and run. Shapes, dtypes and the number of results must equal eager's, and values
must agree at rtol {rtol} and atol {atol}. An entry takes the worst verdict of its samples.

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

`python -m tests.conformance --help` lists the options for other entries, dtypes and samples.

## Entries

{entries}
"""


def _table(header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _share(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})" if whole else "none"


def summary(results, backends):
    columns = []
    for backend in backends:
        counts = Counter(outcomes[backend].verdict for outcomes in results.values())
        passed = counts[Verdict.PASS] + counts[Verdict.PASS_USING_REFERENCE]
        counted = len(results) - counts[Verdict.NOT_EXPORTABLE] - counts[Verdict.SET_ASIDE]
        shares = [_share(passed, counted), _share(counts[Verdict.PASS], passed)]
        columns.append([*shares, *(counts[verdict] for verdict in Verdict)])
    labels = ["**Passing**", "**Of those, wholly on the backend**", *Verdict]
    return _table(["Entries", *backends], zip(labels, *columns, strict=True))


def page(results, backends, dtype, samples):
    def cell(outcome):
        is_aside = outcome.verdict is Verdict.SET_ASIDE
        return f"{outcome.verdict}: {outcome.detail}" if is_aside else outcome.verdict

    rows = [
        [f"`{name}`", *(cell(results[name][backend]) for backend in backends)]
        for name in sorted(results, key=str.lower)
    ]
    return _PAGE.format(
        version=torch.__version__.partition("+")[0],
        dtype=dtype,
        summary=summary(results, backends),
        samples=samples,
        rtol=RTOL,
        atol=ATOL,
        entries=_table(["Entry", *backends], rows),
    )
