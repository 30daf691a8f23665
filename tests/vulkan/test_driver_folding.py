"""NaNs that a driver would lose, were it to simplify arithmetic on a zero that it can foresee."""

import numpy as np
import pytest
import torch

from tests.harness import assert_ran_on, compile_and_load

pytestmark = pytest.mark.usefixtures("validated")
COLUMN = torch.tensor([[2.5], [0.0], [torch.inf], [torch.nan]])
FUNCTIONS = {
    "variance of one element": lambda x: x.var(1),
    "zero over no freedom": lambda x: torch.zeros_like(x).var(1) + x[:, 0],
    "difference from itself": lambda x: x - x,
    "that difference divided": lambda x: (x - x) / x,
}


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_nan_stands_wherever_eager_gives_one(function):
    model = compile_and_load(function, (COLUMN,), backend="vulkan")
    np.testing.assert_array_equal(model(COLUMN.numpy()), function(COLUMN).numpy())
    assert model.region_calls["vulkan"] == 1
    assert_ran_on(model, "vulkan")
