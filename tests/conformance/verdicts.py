"""How an entry did, and what counts as eager's result."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch

from tests.conformance.exclusions import has_definite_values

RTOL, ATOL = 1e-3, 1e-4


class Verdict(IntEnum):
    """An entry takes the greatest verdict of its samples."""

    NOT_EXPORTABLE = 0
    NO_OTHER_SIZES = 1
    PASS = 2
    PASS_USING_REFERENCE = 3
    PASS_BUT_FOR_0_OR_1 = 4
    SOME_SIZES_REFUSED = 5
    SIZES_FIXED = 6
    REFUSED = 7
    SET_ASIDE = 8
    WRONG = 9
    CRASH = 10

    def __str__(self):
        return self.name.lower().replace("_", " ")


PASSING = {Verdict.PASS, Verdict.PASS_USING_REFERENCE, Verdict.PASS_BUT_FOR_0_OR_1}
NOT_COUNTED = {Verdict.NOT_EXPORTABLE, Verdict.NO_OTHER_SIZES, Verdict.SET_ASIDE}


@dataclass(frozen=True, order=True)
class Outcome:
    verdict: Verdict
    detail: str = ""


def compare_results(name, samples, actual, expected):
    for sample, got, wanted in zip(samples, actual, expected, strict=True):
        for pair in zip(got, wanted, strict=True):
            _compare(*pair, has_definite_values(name, sample))


def to_array(tensor):
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _compare(actual, expected, compare_values):
    if isinstance(expected, torch.Tensor):
        expected = to_array(expected)
        assert isinstance(actual, np.ndarray), f"a {type(actual).__name__}, not an array"
        assert actual.dtype == expected.dtype, f"dtype {actual.dtype}, not {expected.dtype}"
        assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}"
    if not compare_values:
        return
    if np.asarray(expected).dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=RTOL, atol=ATOL)
    else:
        np.testing.assert_array_equal(actual, expected)
