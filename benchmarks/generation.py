"""A Llama-style model beside llama.cpp: decoding, prefill, and the share of memory bandwidth.

    python -m benchmarks.generation [--text FILE]

It needs `gguf`, and a `llama-cpp-python` that was built for this CPU. With a text it also measures
perplexity.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import llama_cpp
import numpy as np
import torch
import transformers

import rushlight
from benchmarks.engines import BUILD

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THREADS, PROMPT, DECODED = 2, 128, 64
PEER_FORMATS = {"int4": "Q4_0", "int8": "Q8_0"}
WINDOWS, WINDOW = 8, 256


class Engine(NamedTuple):
    path: Path
    feed: Callable[[list[int], int], Any]
    """From tokens and their position, to the logits after them."""


def ours(mode: str | None) -> Engine:
    path = BUILD / f"language-{mode or 'fp32'}.rush"
    if not path.exists():
        rushlight.compile(f"hf:{MODEL}", quantize=mode).save(path)
    model = rushlight.load(path, threads=THREADS, allow_native=True, strict=True)
    return Engine(
        path, lambda ids, at: model.run("prefill" if len(ids) > 1 else "decode", np.array(ids), at)
    )


def theirs(form: str) -> Engine:
    path = BUILD / f"language-{form}.gguf"
    if not path.exists():
        _write_gguf(path, gguf.GGMLQuantizationType[form])
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = 2048, THREADS, THREADS
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    context = llama_cpp.llama_init_from_model(model, settings)
    size = transformers.AutoConfig.from_pretrained(MODEL).vocab_size

    def feed(ids: list[int], position: int) -> Any:
        if not position:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        tokens = (llama_cpp.llama_token * len(ids))(*ids)
        llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, len(ids)))
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (size,))

    return Engine(path, feed)


def _write_gguf(path: Path, form: Any) -> None:
    """As llama-quantize would: the tied embedding stays at 8 bits."""
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        data, target = parameter.detach().numpy(), names.get_name(name, (".weight",))
        if "q_proj" in name or "k_proj" in name:  # it rotates neighbours, not halves
            pairs = data.reshape(-1, 2, config.head_dim // 2, data.shape[1])
            data = pairs.swapaxes(1, 2).reshape(data.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if "embed" in name else form
        kind = gguf.GGMLQuantizationType.F32 if data.ndim == 1 else kind
        writer.add_tensor(target, gguf.quantize(data, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def compare_speed(engines: dict[str, Engine], rounds: int) -> None:
    torch.set_num_threads(THREADS)
    memory, prompt = torch.ones(1 << 27), list(range(1000, 1000 + PROMPT))
    prefills, decodes, reads = defaultdict(list), defaultdict(list), []
    for _ in range(rounds):
        reads.append(memory.nbytes / _seconds(memory.sum))
        for name, (_, feed) in engines.items():
            time.sleep(0.25)
            prefills[name].append(_seconds(feed, prompt, 0))
            decodes[name] += [_seconds(feed, [500 + n], PROMPT + n) for n in range(DECODED)]
    print(f"Memory is read at {max(reads) / 1e9:.1f} GB/s.")
    for name, (path, _) in engines.items():
        prefill, decode = statistics.median(prefills[name]), statistics.median(decodes[name])
        size = path.stat().st_size
        print(
            f"{name}: {size / 1e6:.0f} MB, prefill {PROMPT / prefill:.0f} tokens/s, "
            f"decode {1 / decode:.1f} tokens/s, {size / decode / max(reads):.0%} of the bandwidth"
        )


def perplexity(engine: Engine, tokens: list[int]) -> float:
    """Over windows spread evenly through the text, each from an empty cache."""
    losses = []
    for start in np.linspace(0, len(tokens), WINDOWS + 2, dtype=int)[1:-1]:
        for position, token in enumerate(tokens[start : start + WINDOW]):
            logits = torch.tensor(engine.feed([token], position))
            losses.append(-logits.log_softmax(0)[tokens[start + position + 1]].item())
    return float(np.exp(np.mean(losses)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    BUILD.mkdir(parents=True, exist_ok=True)
    print(llama_cpp.llama_print_system_info().decode())
    engines = {}
    for mode, form in PEER_FORMATS.items():
        engines |= {f"Rushlight {mode}": ours(mode), f"llama.cpp {form}": theirs(form)}
    compare_speed(engines, options.rounds)
    if options.text:
        torch.set_num_threads(1)
        text = " ".join(options.text.read_text().split())
        tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(text)["input_ids"]
        for name, engine in {"Rushlight fp32": ours(None), **engines}.items():
            print(f"{name}: perplexity {perplexity(engine, tokens):.2f}")


if __name__ == "__main__":
    main()
