"""Exports the table's rows, and compares their results."""

from functools import cache

import numpy as np
import torch

from tests.harness import Function
from tests.operators import cases  # noqa: F401 (it fills the table)

TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-10}


@cache
def exported(case):
    def dynamic_dims(first, second):
        changed = [dim for dim in range(first.dim()) if first.shape[dim] != second.shape[dim]]
        return dict.fromkeys(changed, torch.export.Dim.DYNAMIC)

    dynamic = (tuple(map(dynamic_dims, case.inputs, case.resized)),) if case.resized else None
    return torch.export.export(Function(case.function).eval(), case.inputs, dynamic_shapes=dynamic)


def assert_close(actual, expected, name=""):
    assert len(actual) == len(expected)
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert isinstance(got, np.ndarray), f"{name} output {number}"
        tolerance = TOLERANCES.get(wanted.real.dtype.name)
        if tolerance is None:
            np.testing.assert_array_equal(got, wanted, f"{name} output {number}", strict=True)
        else:
            np.testing.assert_allclose(
                got, wanted, tolerance, tolerance, err_msg=f"{name} output {number}", strict=True
            )
