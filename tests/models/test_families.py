"""Each family of language models against transformers, well past where a window's ring wraps."""

import numpy as np
import pytest
import torch

import rushlight
from rushlight.compiler.quantization.options import LIMITS
from rushlight.tasks.generation.recipe import GenerationRecipe
from tests.harness import LOWERED_BACKENDS, large, save_and_load
from tests.models.families import (
    CONTEXT,
    FAMILIES,
    TOKENS,
    WINDOW,
    compile_model,
    logits_of,
    save,
    share_lost,
)

pytestmark = pytest.mark.filterwarnings("error::rushlight.CompileWarning")
MODES = (None, "int8", "int4")
IN_CI = {("gemma3", None): "portable", ("lfm2 experts", "int4"): "native"}
CASES = [
    (pytest.param if (family, mode) in IN_CI else large)(family, mode)
    for family in FAMILIES
    for mode in MODES
]
WITH_RINGS = {"qwen2", "gemma3", "gemma3 with images", "phi3", "mistral", "lfm2", "lfm2 experts"}
REWIND = 256

# Single tokens across the end of a ring, runs that wrap or outgrow it, steps back, and a new start.
RUNS = [(0, 5), (5, 6), (6, 255), *((n, n + 1) for n in range(255, 272)), (272, 690)]
RUNS += [(433, 434), (434, 540), (540, 541), (500, CONTEXT), (0, 1), (1, 2), (2, 30)]


def on_each_tier(program):
    for tier in LOWERED_BACKENDS[not program.file.libraries :]:
        model = save_and_load(program, allow_native=tier == "native")
        yield model
        assert set(model.region_calls) == {tier}


def run(model, tokens, start, stop):
    return model.run("prefill" if stop - start > 1 else "decode", tokens[start:stop], start)


@pytest.mark.parametrize(("family", "quantize"), CASES)
def test_a_family(family, quantize, tmp_path):
    eager = save(tmp_path, family)
    backend = IN_CI.get((family, quantize), "native")
    program = compile_model(tmp_path, quantize=quantize, backends=backend)
    expected = logits_of(eager, TOKENS)[[stop - 1 for _, stop in RUNS]]
    for model in on_each_tier(program):
        actual = [run(model, TOKENS, *each) for each in RUNS]
        if quantize:
            assert np.median([*map(share_lost, actual, expected)]) < LIMITS[quantize]
        else:
            np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
            assert_greedy_tokens_agree(model, eager)
        assert_verify_is_decode(model)
        rewind = GenerationRecipe.find(model.program.assets).rewind
        assert rewind == (REWIND if family in WITH_RINGS else None)
        if family in WITH_RINGS:
            assert_keeps_a_window(model)
    if quantize:
        assert_is_quantised(program, eager)


def assert_greedy_tokens_agree(model, eager):
    """The second prompt shares a prefix with the first, but one that a ring has lost."""
    for prompt in (TOKENS[:530].tolist(), TOKENS[: WINDOW - 4].tolist()):
        reply = rushlight.generate(model, prompt, max_tokens=WINDOW, temperature=0)
        list(reply)
        made = eager.generate(torch.tensor([prompt]), max_new_tokens=WINDOW, do_sample=False)
        assert reply.tokens == made[0, len(prompt) :].tolist()


def assert_verify_is_decode(model):
    for start, count in ((0, 2), (14, 5), (254, 3), (265, 5), (534, 4)):
        model.reset()
        if start:
            run(model, TOKENS, 0, start)
        other = model.clone()
        rows = [run(other, TOKENS, at, at + 1) for at in range(start, start + count)]
        np.testing.assert_array_equal(
            model.run("verify", TOKENS[start : start + count], start), rows
        )
        np.testing.assert_equal(model.read_state(), other.read_state())


def assert_keeps_a_window(model):
    rows = {
        x.shape[-2]
        for name, x in model.read_state().items()
        if name.startswith("kv_cache.") and x.ndim
    }
    assert REWIND < min(rows) <= WINDOW + REWIND
    run(model, TOKENS, 0, 600)
    expected = run(model, TOKENS, 400, 410)
    with pytest.raises(rushlight.ExecutionError, match=r"no longer holds.*at most 256 positions"):
        run(model, TOKENS, 342, 343)
    run(model, TOKENS, 343, 400)
    assert share_lost(run(model, TOKENS, 400, 410), expected) < 0.05


def assert_is_quantised(program, eager):
    count = sum(x.numel() for name, x in eager.named_parameters() if "vision" not in name)
    assert sum(weight.stored.nbytes for weight in program.file.weights) < 1.6 * count
    assert any(state.dtype == np.float16 for state in program.file.states)
