"""llama.cpp as a peer. It needs `gguf`, and a `llama-cpp-python` that was built for this CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
import torch
import transformers

FORMATS = {"int4": "Q4_0", "int8": "Q8_0"}
_BATCH = 512
"""The tokens that it computes at a time."""
_IGNORE_LOG = llama_cpp.llama_log_callback(lambda *_: None)


def describe_build() -> str:
    return str(llama_cpp.llama_print_system_info().decode())


class Model:
    def __init__(self, source: str, form: str, folder: Path) -> None:
        """Its file is written if it is not there."""
        self.form, self._path = form, folder / f"{Path(source).name}-{form}.gguf"
        self._config = transformers.AutoConfig.from_pretrained(source)
        if not self._path.exists():
            _write_gguf(source, self._path, gguf.GGMLQuantizationType[form])
        llama_cpp.llama_log_set(_IGNORE_LOG, None)
        settings = llama_cpp.llama_model_default_params()
        self._model = llama_cpp.llama_model_load_from_file(bytes(self._path), settings)

    def bytes_read(self) -> tuple[int, int]:
        """Of weights for each token, and of the float16 cache for each position."""
        config, tensors = self._config, gguf.GGUFReader(self._path).tensors
        read = (x for x in tensors if config.tie_word_embeddings or "token_embd" not in x.name)
        heads = config.num_hidden_layers * config.num_key_value_heads
        return sum(int(x.n_bytes) for x in read), 2 * heads * config.head_dim * 2

    def open(self, length: int, threads: int, flash: bool) -> Callable[[list[int], int], Any]:
        """Gives an engine's `feed`."""
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = length
        settings.n_ubatch, settings.flash_attn_type = _BATCH, int(flash)
        settings.n_threads = settings.n_threads_batch = threads
        context = llama_cpp.llama_init_from_model(self._model, settings)
        memory, shape = llama_cpp.llama_get_memory(context), (self._config.vocab_size,)

        def feed(ids: list[int], position: int) -> Any:
            if llama_cpp.llama_memory_seq_pos_max(memory, 0) >= position:
                llama_cpp.llama_memory_seq_rm(memory, 0, position, -1)
            tokens = (llama_cpp.llama_token * len(ids))(*ids)
            if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, len(ids))):
                raise RuntimeError(f"llama.cpp refused {len(ids)} tokens at {position}.")
            return np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), shape)

        return feed


def _write_gguf(source: str, path: Path, form: Any) -> None:
    """As llama-quantize would: the tied embedding stays at 8 bits."""
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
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
