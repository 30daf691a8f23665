"""Exports the table's rows, and compares their results."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from tests.harness import Function
from tests.operators import cases

TOLERANCES = {"float16": 4e-3, "float32": 3e-5, "float64": 1e-10}


@cache
def exported(case):
    def dynamic_dims(first, second):
        changed = [dim for dim in range(first.dim()) if first.shape[dim] != second.shape[dim]]
        return dict.fromkeys(changed, torch.export.Dim.DYNAMIC)

    dynamic = (tuple(map(dynamic_dims, case.inputs, case.resized)),) if case.resized else None
    return torch.export.export(Function(case.function).eval(), case.inputs, dynamic_shapes=dynamic)


def with_real_ports(case):
    """The row as a bundle can pass it, with the parts of a complex tensor on a last axis."""
    if case.function.__module__ != cases.complex_numbers.__name__:
        return case

    def as_real(tensors):
        parts = (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in tensors)
        return tuple(x.clone() for x in parts)

    def function(*inputs):
        pairs = zip(inputs, case.inputs, strict=True)
        given = (torch.view_as_complex(x) if like.is_complex() else x for x, like in pairs)
        return as_real(tree_leaves(case.function(*given)))

    inputs, resized = as_real(case.inputs), as_real(case.resized)
    return replace(case, function=function, inputs=inputs, resized=resized)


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
