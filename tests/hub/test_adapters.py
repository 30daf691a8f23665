"""A LoRA adapter is merged as PEFT would apply it, or refused by name."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import save_file

import rushlight
from rushlight.compiler.frontend.huggingface import mapping
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.models import load_model
from tests.harness import assert_matches, save_and_load
from tests.hub.folders import edit
from tests.models.families import TOKENS, logits_of, save
from tests.needs import unavailable

QUERY, UP, TABLE = (
    "model.layers.0.self_attn.q_proj",
    "model.layers.0.mlp.up_proj",
    "model.embed_tokens",
)
SETTINGS = {
    "peft_type": "LORA",
    "r": 4,
    "lora_alpha": 8,
    "use_rslora": True,
    "rank_pattern": {"up_proj": 2},
    "alpha_pattern": {r"layers\.\d\.mlp\..*": 3, "proj": 100},
    "modules_to_save": ["norm"],
}
SCALES = {QUERY: 8 / 4**0.5, UP: 3 / 2**0.5, TABLE: 8 / 4**0.5}
SHAPES = {
    f"{QUERY}.lora_A.weight": (4, 64),
    f"{QUERY}.lora_B.weight": (64, 4),
    f"{UP}.lora_A.weight": (2, 64),
    f"{UP}.lora_B.weight": (64, 2),
    f"{TABLE}.lora_embedding_A": (4, 96),
    f"{TABLE}.lora_embedding_B": (64, 4),
    "model.norm.weight": (64,),
}


@pytest.fixture(autouse=True)
def small_weights_stay_in_their_files(monkeypatch):
    monkeypatch.setattr(mapping, "FEWEST_DEFERRED", 4096)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    """The base's folder, the adapter's, and the logits with each product added at run time."""
    base, adapter = map(tmp_path_factory.mktemp, ("base", "adapter"))
    eager = save(base, "llama3", num_hidden_layers=1, tie_word_embeddings=True)
    tensors = {name: torch.randn(shape) / 10 for name, shape in SHAPES.items()}
    write(adapter, tensors, base_model_name_or_path=str(base))

    def add_product(path):
        a, b = (x for name, x in tensors.items() if name.startswith(path))
        inner = (lambda x: a.T[x]) if path == TABLE else (lambda x: x @ a.T)
        return lambda _, inputs, output: output + inner(inputs[0]) @ b.T * SCALES[path]

    for path in SCALES:
        eager.get_submodule(path).register_forward_hook(add_product(path))
    eager.model.norm.weight.data = tensors["model.norm.weight"]
    return base, adapter, logits_of(eager, TOKENS[:9])


def write(folder, tensors, **settings):
    named = {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps(SETTINGS | settings))


def merged(name, adapter=None):
    return load_model(Checkpoint(str(name), adapter and str(adapter)), embeds=False)


def test_a_compiled_model_has_the_adapter(adapted):
    base, adapter, expected = adapted
    program = rushlight.compile(f"hf:{base}", adapter=adapter, context=16, backends="reference")
    assert_matches(save_and_load(program).run("prefill", TOKENS[:9], 0), expected[-1])


def test_an_adapter_may_name_its_base_or_lie_beside_it(adapted, tmp_path):
    base, adapter, expected = adapted
    assert_matches(logits_of(merged(adapter), TOKENS[:9]), expected)
    for folder in (base, adapter):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    edit(tmp_path / "adapter_config.json", base_model_name_or_path="/no/such/folder")
    assert_matches(logits_of(merged(tmp_path), TOKENS[:9]), expected)
    assert_matches(logits_of(merged(tmp_path, adapter), TOKENS[:9]), expected)  # and only once
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(rushlight.CompileError, match="'/no/such/folder', names no model"):
        merged(tmp_path)


@pytest.mark.parametrize(
    ("settings", "shapes", "named"),
    [
        ({"peft_type": "IA3"}, {}, "IA3"),
        ({"use_dora": True}, {}, "use_dora"),
        ({"a_later_variant": {"on": 1}}, {}, "a_later_variant"),
        ({"init_lora_weights": "pissa"}, {}, "pissa"),
        ({"r": 16}, {}, "the rank 16"),
        ({"lora_alpha": None}, {}, "lora_alpha"),
        ({"rank_pattern": {"(": 1}}, {}, "rank_pattern"),
        ({}, {"score.weight": (2, 64)}, "no place for its score.weight"),
        ({}, {"lm_head.weight": (99, 64)}, r"lm_head.weight is \[99, 64\]"),
        ({}, {f"{QUERY}.lora_B.weight": (32, 4)}, r"q_proj is \[32, 64\]"),
        ({}, {"lm_head.lora_A.weight": (4, 64)}, "two matrices of lm_head"),
        ({}, {"model.layers.0.mlp.lora_A.weight": (4, 64)}, "LlamaMLP"),
    ],
)
def test_what_is_not_merged_is_refused_by_name(adapted, tmp_path, settings, shapes, named):
    write(tmp_path, {name: torch.ones(x) for name, x in (SHAPES | shapes).items()}, **settings)
    with pytest.raises(rushlight.CompileError, match=f"cannot merge the adapter .*{named}"):
        merged(adapted[0], tmp_path)


def test_only_a_checkpoint_takes_an_adapter(adapted):
    with pytest.raises(rushlight.CompileError, match="`adapter` is for"):
        rushlight.compile(torch.nn.ReLU(), (torch.ones(1),), adapter=adapted[1])
    with pytest.raises(rushlight.CompileError, match=r"has no adapter_config\.json"):
        merged(adapted[0], adapted[0])


@pytest.mark.large
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {"target_modules": "all-linear", "modules_to_save": ["lm_head"]}),
        ("llama", {"target_modules": ["embed_tokens", "v_proj"], "lora_alpha": 5}),
        ("llama", {"target_modules": ["lm_head", "up_proj"], "rank_pattern": {"lm_head": 3}}),
        ("qwen2", {"target_modules": ["q_proj"], "lora_bias": True, "use_rslora": True}),
        ("gemma", {"target_modules": ["embed_tokens"], "alpha_pattern": {"embed_tokens": 3}}),
        ("gpt2", {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "bias": "all"}),
    ],
)
def test_peft_agrees(tmp_path, kind, settings):
    try:
        import peft
    except ImportError as error:
        unavailable(f"{error}. Install peft.")
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 96}
    sizes |= {"intermediate_size": 64, "num_key_value_heads": 4, "tie_word_embeddings": True}
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **sizes)
    )
    model.bfloat16().save_pretrained(tmp_path / "base")
    model = type(model).from_pretrained(tmp_path / "base", dtype=torch.float32)
    trained = peft.get_peft_model(model, peft.LoraConfig(**settings)).eval()
    for parameter in trained.parameters():
        parameter.data += torch.randn_like(parameter) / 10 * parameter.requires_grad
    trained.save_pretrained(tmp_path / "adapter")
    actual = logits_of(merged(tmp_path / "adapter"), TOKENS[:9])
    assert_matches(actual, logits_of(trained, TOKENS[:9]))
