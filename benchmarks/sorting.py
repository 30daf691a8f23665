"""Sorting and selection beside eager, on one thread. Arguments choose the rows that hold them."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

import rushlight
from benchmarks.timing import Runner, check, median_milliseconds
from rushlight.runtime.loader import instantiate

COUNT = 3_000_000
TIERS = ("native", "portable")
OPERATORS: dict[str, Callable[[Tensor], Any]] = {
    "sort": lambda x: x.sort(stable=True),
    "argsort": lambda x: x.argsort(stable=True),
    "topk(5)": lambda x: x.topk(5).values,
    "topk(half)": lambda x: x.topk(x.shape[-1] // 2).values,
    "median": lambda x: x.median(-1),
    "kthvalue": lambda x: x.kthvalue(x.shape[-1] // 3).values,
    "mode": lambda x: x.mode().values,
    "quantile": lambda x: x.quantile(0.3, -1),
    "unique": lambda x: x.unique(),
    "cummax": lambda x: x.cummax(-1),
    "cummin": lambda x: x.cummin(-1),
}
INPUTS: dict[str, Callable[[int], Tensor]] = {
    "random": torch.randn,
    "sorted": lambda count: torch.randn(count).sort().values,
    "reversed": lambda count: torch.randn(count).sort(descending=True).values,
    "all equal": torch.ones,
    "rows of 20": lambda count: torch.randn(count // 20, 20),
    "rows of 1000": lambda count: torch.randn(count // 1000, 1000),
}
ON_EVERY_INPUT = ("sort", "topk(5)", "median", "cummax")


class Applied(torch.nn.Module):
    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.forward = function


def cases() -> Iterator[tuple[str, str]]:
    for operator in OPERATORS:
        for kind in INPUTS if operator in ON_EVERY_INPUT else ["random"]:
            if all(word in f"{operator} {kind}" for word in sys.argv[1:]):
                yield operator, kind


def runners_for(function: Callable[[Tensor], Any], x: Tensor) -> dict[str, Runner]:
    file = rushlight.compile(Applied(function).eval(), (x,), backends="native", check=False).file
    runners: dict[str, Runner] = {
        tier: partial(instantiate(file, threads=1, allow_native=tier == "native"), x.numpy())
        for tier in TIERS
    }
    check(runners, [leaf.numpy() for leaf in tree_leaves(function(x))])
    return {"eager": partial(function, x), **runners}


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"Milliseconds for {COUNT:,} floats. In brackets, the multiple of a tenth as many.\n")
    print("| Operator | Input | eager | native | portable | Slower tier / eager |")
    print("|---|---|---|---|---|---|")
    for operator, kind in cases():
        tenth, whole = (
            median_milliseconds(runners_for(OPERATORS[operator], INPUTS[kind](count)), rounds=3)
            for count in (COUNT // 10, COUNT)
        )
        times = " | ".join(f"{whole[x]:.1f} ({whole[x] / tenth[x]:.0f}x)" for x in whole)
        ratio = max(whole[tier] for tier in TIERS) / whole["eager"]
        print(f"| `{operator}` | {kind} | {times} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
