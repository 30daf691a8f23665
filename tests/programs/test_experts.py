"""The grouped product that transformers exports for a mixture of experts."""

import pytest
import torch
import transformers.integrations.moe  # noqa: F401 (it defines the operator)

from rushlight import ExecutionError
from tests.harness import BACKENDS, check_against_eager, to_numpy


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_runs_may_be_empty_but_must_follow_one_another(dtype, backend):
    x, weight = torch.randn(9, 5, dtype=dtype), torch.randn(3, 5, 19, dtype=dtype)

    def experts(x, ends):
        return torch.ops.transformers.grouped_mm_fallback(x, weight, ends)

    calls = [(x, torch.tensor(ends)) for ends in ([2, 3, 9], [0, 9, 9], [1, 1, 4])]
    model = check_against_eager(experts, *calls, backend=backend)
    for ends in ([-1, 3, 9], [3, 2, 9], [2, 3, 10]):
        with pytest.raises(ExecutionError, match="out of order, or past the 9 rows"):
            model(*to_numpy((x, torch.tensor(ends))))
