"""How a language model's cache is stored."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers

import rushlight
from rushlight.compiler import pipeline
from rushlight.compiler.frontend.huggingface import load_pretrained
from rushlight.compiler.passes import cache_windows
from rushlight.tasks.generation.recipe import GenerationRecipe
from tests import checkpoints
from tests.captures import Captures
from tests.harness import PARTIAL_BACKENDS, large, save_and_load
from tests.memory import resident_bytes
from tests.models.families import TOKENS, compile_model, logits_of, save, share_lost

pytestmark = pytest.mark.filterwarnings("error::rushlight.CompileWarning")
HUGE_TOKEN = 1
TEXT = TOKENS[:300]
INT8 = {"quantize": "int8", "keep_float": "*.0.self_attn.v_proj"}


def make_extreme(model):
    """The first layer has huge values for one token, and the second always has a huge key."""
    windowed, full = (layer.self_attn for layer in model.model.layers)
    model.model.embed_tokens.weight[:, 0] = 0
    model.model.embed_tokens.weight[HUGE_TOKEN, 0] = 1
    windowed.v_proj.weight[:, 0] = 1e5
    full.k_proj.bias[7] = 5000
    full.q_proj.weight *= 4
    full.q_proj.weight[7::8] = 0  # so that float32 itself loses nothing


@pytest.fixture(scope="module")
def extreme(tmp_path_factory):
    """Compiles one model, from one trace. Gives the program and transformers' last logits."""
    folder, captures = tmp_path_factory.mktemp("extreme"), Captures()
    eager = save(folder, "qwen2", make_extreme, layer_types=["sliding_attention", "full_attention"])

    def compiled(backends="portable", **options):
        with captures.in_use():
            return compile_model(folder, backends=backends, **options), logits_of(eager, TEXT)[-1]

    return compiled


def last_logits(model):
    model.run("prefill", TEXT[:-1], 0)
    return model.run("decode", TEXT[-1:], len(TEXT) - 1)


def key_types(program):
    return [state.dtype.name for state in program.file.states if state.name.endswith("keys")]


def test_a_quantised_model_has_float16_where_that_holds_and_refuses_an_overflow(extreme):
    with patch.object(pipeline, "build", wraps=pipeline.build) as build:
        program, expected = extreme(**INT8)
    across, beyond = (call.arguments for call in build.call_args.args[0].sequels[-2:])
    assert across["position"] < program.file.states[0].shape[-2] < beyond["position"]
    assert key_types(program) == ["float16", "float32"]
    assert any("layer 1 stays in float32" in note for note in program.notes)
    assert all(state.initial is None for state in program.file.states)
    model = save_and_load(program)
    assert share_lost(last_logits(model), expected) < 0.1
    for method, tokens in (("decode", [HUGE_TOKEN]), ("prefill", [HUGE_TOKEN, *TEXT])):
        model.reset()
        with pytest.raises(rushlight.ExecutionError, match=r'range of float16.*cache="float32"'):
            model.run(method, np.array(tokens), 0)
    assert set(model.region_calls) == {"portable"}


@pytest.mark.parametrize(
    ("cache", "backend"),
    [
        ("int8", "portable"),
        *(large(x, y) for x in ("int8", "float16") for y in ("native", *PARTIAL_BACKENDS)),
    ],
    indirect=["backend"],
)
def test_a_type_that_is_asked_for_spares_the_layer_that_it_would_ruin(extreme, cache, backend):
    with pytest.warns(rushlight.CompileWarning, match="layer 1 stays in float32"):
        program, expected = extreme(backend, cache=cache)
    assert key_types(program) == [cache, "float32"]
    model = save_and_load(program)
    assert 1e-5 < share_lost(last_logits(model), expected) < {"int8": 0.03, "float16": 1e-3}[cache]
    assert backend in {name.partition(" in ")[0] for name in model.region_calls}


@pytest.mark.large
@pytest.mark.parametrize(
    ("backend", "options"),
    [("portable", {"cache": "float32"}), *((x, {}) for x in PARTIAL_BACKENDS)],
    indirect=["backend"],
)
def test_a_quantised_model_may_keep_float32(extreme, backend, options):
    program, expected = extreme(backend, **INT8, **options)
    assert key_types(program) == ["float32"] * 2
    model = save_and_load(program)
    assert share_lost(last_logits(model), expected) < 0.1
    assert backend in model.region_calls


@pytest.mark.large
def test_windows_can_be_left_whole(extreme):
    with pytest.warns(rushlight.CompileWarning, match="layer 1 stays in float32"):
        program, expected = extreme(cache="int8", disable=["cache-windows", "in-place-updates"])
    model = save_and_load(program)
    model.run("prefill", TOKENS, 0)
    assert share_lost(model.run("prefill", TEXT[5:], 5), expected) < 0.03


@pytest.mark.large
def test_the_self_check_finds_a_fault_in_a_ring(extreme, monkeypatch):
    def in_the_order_of_positions(ring, tape, mask):
        return tape.narrow(mask, -1, mask.shape[-1] - (n := arrange(ring, tape, mask).shape[-1]), n)

    arrange = cache_windows._Ring.arrange
    monkeypatch.setattr(cache_windows._Ring, "arrange", in_the_order_of_positions)
    with pytest.raises(rushlight.MismatchError, match="the cache wraps round"):
        extreme(**INT8)


def test_a_window_that_the_model_never_applies_is_not_kept(tmp_path):
    save(tmp_path, "llama3", sliding_window=8)
    with torch.no_grad():
        assets = load_pretrained(str(tmp_path), (), {}, None).assets
    assert GenerationRecipe.find(assets).rewind is None


def test_a_recurrent_state_is_refused(tmp_path):
    config = transformers.MambaConfig(vocab_size=16, hidden_size=8, num_hidden_layers=1)
    checkpoints.save(tmp_path, transformers.MambaForCausalLM, config)
    with pytest.raises(rushlight.CompileError, match="keeps more than keys and values"):
        compile_model(tmp_path)


def test_the_option_is_checked():
    layer, x = torch.nn.Identity().eval(), torch.ones(1)
    with pytest.raises(rushlight.CompileError, match="one of float32, float16, int8, not 'int4'"):
        rushlight.compile(layer, x, cache="int4")
    with pytest.raises(rushlight.CompileError, match="`cache` is for a causal language model"):
        rushlight.compile(layer, x, cache="float32", check=False)


class Log(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(4096, 2048))

    def forward(self, row):
        self.rows[7] += row
        return self.rows[7] * 1


def test_untouched_state_takes_no_memory_in_a_clone_or_after_a_reset():
    row = np.ones(2048, np.float32)
    model = save_and_load(rushlight.compile(Log().eval(), row, backends="portable", check=False))
    model(row)
    before = resident_bytes()
    clone = model.clone()
    model.reset()
    assert resident_bytes() - before < 4 << 20
    np.testing.assert_array_equal([model(row), clone(row)], [row, 2 * row])
