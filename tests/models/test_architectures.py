"""Unlike architectures from transformers match eager, wholly on the backend that was asked for."""

import pytest
import torch

import rushlight
from benchmarks.architectures import ARCHITECTURES
from tests.harness import assert_matches, assert_ran_on, compile_program, to_numpy

ALSO_ON_REFERENCE = ("hifi-gan", "mamba-2", "swin", "videomae")


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, "native") for name in ARCHITECTURES]
    + [(name, "reference") for name in ALSO_ON_REFERENCE],
)
def test_architecture_matches_eager(name, backend, tmp_path):
    architecture, path = ARCHITECTURES[name], tmp_path / "model.rush"
    module = architecture.build()
    calls = [architecture.draw_inputs(sizes) for sizes in architecture.sizes]
    options = {"dynamic_shapes": architecture.dynamic_shapes, "backend": backend, "check": True}
    compile_program(module, (), calls[0], **options).save(path)

    model = rushlight.load(path, strict=True)
    for inputs in calls:
        with torch.no_grad():
            expected = module(**inputs)
        assert_matches(model(**to_numpy(inputs)), expected)
    assert_ran_on(model, backend, len(calls))
    assert list(rushlight.inspect(path)["methods"]["forward"]["placement"]) == [backend]
