"""Unlike architectures from transformers match eager, wholly on the backend that was asked for."""

import pytest
import torch

import rushlight
from benchmarks.architectures import ARCHITECTURES
from tests.harness import BACKENDS, assert_matches, assert_ran_on, compile_program, to_numpy

ON_EVERY_BACKEND = ("hifi-gan", "mamba-2", "swin", "videomae")


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (name, backend)
        for name in ARCHITECTURES
        for backend in (BACKENDS if name in ON_EVERY_BACKEND else ["native"])
    ],
)
def test_architecture_matches_eager(name, backend, tmp_path):
    """A native file runs on its steps too."""
    architecture, path = ARCHITECTURES[name], tmp_path / "model.rush"
    module = architecture.build()
    calls = [architecture.draw_inputs(sizes) for sizes in architecture.sizes]
    options = {"dynamic_shapes": architecture.dynamic_shapes, "backend": backend, "check": True}
    compile_program(module, (), calls[0], **options).save(path)

    models = {backend: rushlight.load(path, strict=True)}
    if backend == "native":
        models["portable"] = rushlight.load(path, strict=True, allow_native=False)
    for inputs in calls:
        with torch.no_grad():
            expected = module(**inputs)
        for model in models.values():
            assert_matches(model(**to_numpy(inputs)), expected)
    for tier, model in models.items():
        assert_ran_on(model, tier, len(calls))
    assert list(rushlight.inspect(path)["methods"]["forward"]["placement"]) == [backend]
