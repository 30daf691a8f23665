"""Tiny language models of each family, with random weights, saved in bfloat16."""

import numpy as np
import torch
import transformers

import rushlight
from tests.harness import TARGETS

VOCABULARY, WINDOW, CONTEXT = 96, 12, 700
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.08,
    **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id")),
}
ONE_LAYER = {"num_hidden_layers": 1}
GEMMA = {
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"],
    "tie_word_embeddings": False,
}
EXPERTS = {"num_experts_per_tok": 2, "intermediate_size": 40, **ONE_LAYER}
HYBRID_EXPERTS = {
    "num_hidden_layers": 2,
    "layer_types": ["conv", "full_attention"],
    "num_dense_layers": 1,
    "num_experts": 4,
    "moe_intermediate_size": 40,
}
SCALED = {"rope_theta": 1e4, "original_max_position_embeddings": 1024}
LLAMA_ROPE = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_ROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5],
    "long_factor": [4.0] * 6,
}
FAMILIES = {
    "llama3": ("llama", {"rope_parameters": LLAMA_ROPE | SCALED}),
    "qwen2": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1},
    ),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "gemma2": ("gemma2", GEMMA),
    "gemma3": ("gemma3_text", GEMMA | {"final_logit_softcapping": 30.0}),
    "gemma3 with images": ("gemma3", GEMMA),
    "phi3": ("phi3", {"sliding_window": WINDOW}),
    "phi4": (
        "phi3",
        {"rope_parameters": LONG_ROPE | SCALED, "original_max_position_embeddings": 1024},
    ),
    "mistral": ("mistral", {"sliding_window": WINDOW}),
    "lfm2": ("lfm2", {"layer_types": ["conv", "full_attention"], "block_multiple_of": 32}),
    "lfm2 experts": ("lfm2_moe", EXPERTS | HYBRID_EXPERTS),
    "qwen3 experts": ("qwen3_moe", EXPERTS | {"num_experts": 6, "moe_intermediate_size": 40}),
    "mixtral": ("mixtral", EXPERTS | {"num_local_experts": 4}),
    "olmoe": ("olmoe", EXPERTS | {"num_experts": 4}),
    "granite experts": ("granitemoe", EXPERTS | {"num_local_experts": 4, "logits_scaling": 2.0}),
}
TOKENS = np.random.default_rng(0).integers(3, VOCABULARY, CONTEXT)


def save(folder, family, change=lambda model: None, **settings):
    """Gives the saved model as transformers loads it, in float32."""
    kind, own = FAMILIES[family]
    settings = SIZES | own | settings
    if kind == "gemma3":
        tower = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, **ONE_LAYER}
        settings = {"text_config": settings, "vision_config": tower, "mm_tokens_per_image": 4}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        change(model)
    model.bfloat16().save_pretrained(folder)
    options = {"attn_implementation": "eager", "experts_implementation": "eager"}
    return type(model).from_pretrained(folder, dtype=torch.float32, **options)


def compile_model(folder, context=CONTEXT, **options):
    return rushlight.compile(f"hf:{folder}", context=context, targets=TARGETS, **options)


def logits_of(eager, tokens):
    with torch.no_grad():
        return eager(torch.tensor(tokens)[None], use_cache=False).logits[0].numpy()


def share_lost(actual, expected):
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)
