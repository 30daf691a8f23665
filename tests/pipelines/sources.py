"""Holds a model to eager with the self-check on, from each kind of source."""

import copy

import pytest
import torch

from tests.harness import (
    BACKENDS,
    PARTIAL_BACKENDS,
    assert_matches,
    assert_ran_on,
    compile_program,
    large,
    load_on,
    save_and_load,
    to_numpy,
)


def _on(*usual):
    slow = [large(name) for name in PARTIAL_BACKENDS if name not in usual]
    return pytest.mark.parametrize("backend", [*usual, *slow], indirect=True)


on_every_backend = _on("native", *PARTIAL_BACKENDS)
on_native = _on("native")
on_reference = _on("reference")
"""The backends that these do not name are for `-m large`."""


def check(module, *calls, backend, shapes=None, archive=None):
    """Through a .pt2 file if `archive` is a folder.

    A native file is run on the other tiers too.
    """
    module.eval()
    if archive:
        exported = torch.export.export(module, calls[0], dynamic_shapes=shapes)
        torch.export.save(exported, archive / "model.pt2")
        program = compile_program(archive / "model.pt2", backend=backend, check=True)
    else:
        program = compile_program(
            module, calls[0], backend=backend, dynamic_shapes=shapes, check=True
        )
    if backend == "native":
        models = {tier: load_on(tier, program) for tier in BACKENDS}
    else:
        models = {backend: save_and_load(program)}
    for call in calls:
        with torch.no_grad():
            expected = module(*copy.deepcopy(call))
        for model in models.values():
            assert_matches(model(*to_numpy(call)), expected)
    for name, model in models.items():
        assert_ran_on(model, name, calls=len(calls))
    return models[backend]
