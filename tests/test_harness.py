"""The helpers that the other tests rely on."""

from unittest.mock import Mock

import pytest
import torch

from tests import captures
from tests.harness import BACKENDS, PARTIAL_BACKENDS, assert_ran_on, compile_and_load


def test_a_shared_source_is_traced_again_only_for_other_inputs(monkeypatch):
    monkeypatch.setattr(captures, "capture", capture := Mock(wraps=captures.capture))
    source = captures.CapturedOnce(torch.neg)
    for size in (2, 3, 2):
        for backend in BACKENDS:
            compile_and_load(source, [torch.ones(size)], backend=backend)
    assert capture.call_count == 2


@pytest.mark.parametrize("backend", PARTIAL_BACKENDS, indirect=True)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_wrong_claim_of_where_a_model_ran_fails(dtype, backend):
    x = torch.ones(4, dtype=dtype)
    model = compile_and_load(torch.sigmoid, [x], backend=backend)
    model(x.numpy())
    right, wrong = ((), backend) if dtype == torch.float32 else (backend, ())
    assert_ran_on(model, backend, declined_by=right)
    with pytest.raises(AssertionError, match="ran on"):
        assert_ran_on(model, backend, declined_by=wrong)
