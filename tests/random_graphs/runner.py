"""Holds each backend to eager on random models, with all passes, with none, and with some.

For a longer run: python -m tests.random_graphs.runner --count 2000 --backend checked
"""

import argparse
import random
import sys
import traceback
import warnings
from collections import Counter
from contextlib import nullcontext
from functools import lru_cache

import rushlight
from rushlight.compiler.frontend import capture
from rushlight.compiler.passes.table import PASS_NAMES
from rushlight.compiler.pipeline import build
from rushlight.compiler.recipe import Recipe
from tests.captures import copy_of
from tests.harness import (
    BACKENDS,
    PARTIAL_BACKENDS,
    TARGETS,
    assert_matches,
    assert_ran_on,
    save_and_load,
    to_numpy,
)
from tests.haste import hasten
from tests.ledger import empty_ledger
from tests.random_graphs.access import checking_accesses
from tests.random_graphs.generator import generate

CHECKED = "checked"
"""The native backend, with every access checked against its buffer."""


@lru_cache(1)
def _captured(seed):
    """Draws again where torch cannot trace the model, as after a size that comes from data."""
    case = generate(seed)
    try:
        shapes = case.dynamic_shapes
        return case, capture(case.model, case.calls[0], dynamic_shapes=shapes, check=False)
    except rushlight.CompileError as error:
        if "torch.export could not capture" in str(error):
            return _captured(seed + (1 << 32))
        error.add_note(f"Seed {seed}:\n{case}")
        raise


def check(seed, backend, may_decline=True):
    """Counts the calls that were served and those that were refused.

    XNNPACK or Vulkan may find nothing to take in an arbitrary model.
    """
    case, captured = _captured(seed)
    passes = [name for name in PASS_NAMES if name != "vulkan-transfers"]  # it changes the call
    some = random.Random(seed).sample(passes, len(passes) // 2)
    name, counts = "native" if backend == CHECKED else backend, Counter()
    for disable in ((), some if seed % 2 else passes):
        recipe = Recipe.of(name.split("+"), TARGETS, disable=disable)
        try:
            with checking_accesses() if backend == CHECKED else nullcontext():
                program = build(
                    copy_of(captured), recipe.create_backends(), recipe.blocked, check=False
                )
            model = save_and_load(program, threads=1 + seed % 3)
            counts += _compare(case, model, name, may_decline)
        except Exception as error:
            error.add_note(f"Seed {seed} on {backend}, with {list(disable)} disabled:\n{case}")
            raise
    return counts


def _compare(case, model, backend, may_decline):
    counts, entries = Counter(), 0
    for call in case.calls:
        # A backend leaves empty tensors to the steps, so a clone takes and counts those calls.
        is_counted = backend in BACKENDS or call[0].numel()
        try:
            actual = (model if is_counted else model.clone())(*to_numpy(call))
        except rushlight.InputError:
            # Dim.AUTO lets export narrow a dimension.
            assert call is not case.calls[0]
            counts["refused"] += 1
            continue
        except rushlight.ExecutionError as error:
            # Export also assumes that a size which comes from data does not broadcast.
            if "_assert_async" not in str(error) or call is case.calls[0]:
                raise
            counts["refused"] += 1
        else:
            assert_matches(actual, case.model(*call), place=f"at {list(call[0].shape)}, output")
            counts["served"] += 1
        entries += 1
    ran = {name.partition(" in ")[0] for name in +model.region_calls}
    assert_ran_on(model, backend, entries, set(PARTIAL_BACKENDS) - ran if may_decline else ())
    return counts


def main():
    warnings.filterwarnings("ignore", "var.*degrees of freedom")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--seed", type=int, nargs="+", help="these seeds, in place of a range")
    parser.add_argument("--backend", action="append", help="or several, as a+b; by default, each")
    options = parser.parse_args()
    seeds = options.seed or range(options.first, options.first + options.count)
    failures, counts = [], Counter()
    for seed in seeds:
        print(f"seed {seed}", end="\r", flush=True)
        for backend in options.backend or (CHECKED, *BACKENDS, *PARTIAL_BACKENDS):
            try:
                counts += check(seed, backend)
            except Exception:
                print(f"\nSeed {seed} fails on {backend}.", flush=True)
                traceback.print_exc(limit=-3, chain=False)
                failures.append(f"{seed} on {backend}")
        if seed == seeds[0]:
            hasten()
    print(f"{len(seeds)} models served {counts['served']} calls, and refused {counts['refused']}.")
    print(f"{len(failures)} failures: {', '.join(failures) or 'none'}")
    return 1 if failures else 0


if __name__ == "__main__":
    with empty_ledger():
        sys.exit(main())
