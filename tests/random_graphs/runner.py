"""Holds each backend to eager on random models, with all passes, with none, and with some.

For a longer run: python -m tests.random_graphs.runner --first 100 --count 500
"""

import argparse
import random
import sys
import traceback

import torch

import rushlight
from rushlight.compiler.passes.table import PASS_NAMES
from tests.random_graphs.generator import generate
from tests.support import (
    BACKENDS,
    DELEGATES,
    assert_matches,
    assert_ran_on,
    compile_and_load,
    to_numpy,
)


def check(seed, backend):
    case = generate(seed)
    exported = torch.export.export(case.model, case.calls[0], dynamic_shapes=case.dynamic_shapes)
    passes = [name for name in PASS_NAMES if name != "vulkan-transfers"]  # it changes the call
    some = random.Random(seed).sample(passes, len(passes) // 2)
    for disable in ((), some if seed % 2 else passes):
        try:
            _compare(case, compile_and_load(exported, backend=backend, disable=disable), backend)
        except Exception as error:
            error.add_note(f"Seed {seed} on {backend}, with {list(disable)} disabled:\n{case}")
            raise


def _compare(case, model, backend):
    calls = 0
    for call in case.calls:
        try:
            actual = model(*to_numpy(call))
        except rushlight.InputError:
            # Export may narrow a dimension, as when a slice of it could be of size one.
            assert call is not case.calls[0]
            continue
        assert_matches(actual, case.model(*call))
        calls += 1
    assert_ran_on(model, backend, calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--backend", action="append", help="or several, as a+b; by default, each")
    options = parser.parse_args()
    failures = []
    for seed in range(options.first, options.first + options.count):
        print(f"seed {seed}", end="\r", flush=True)
        for backend in options.backend or (*BACKENDS, *DELEGATES):
            try:
                check(seed, backend)
            except Exception:
                traceback.print_exc(limit=-3)
                failures.append(f"{seed} on {backend}")
    print(f"{options.count} models, {len(failures)} failures: {', '.join(failures) or 'none'}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
