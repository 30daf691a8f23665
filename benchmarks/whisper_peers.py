"""whisper.cpp and faster-whisper as peers. They need `pywhispercpp` and `faster-whisper`.

Each is given the same checkpoint, and decodes as transformers' pipeline does: with timestamps, one
temperature, and no earlier text in the prompt. They are told the language.
"""

import struct
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import faster_whisper
import numpy as np
import torch
import transformers
from pywhispercpp.model import Model
from transformers.convert_slow_tokenizer import bytes_to_unicode

Transcribe = Callable[[Path], str]

_GGML_MAGIC, _GGML_FLOAT16 = 0x67676D6C, 1
_GGML_NAMES = {
    "model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def describe_builds() -> str:
    return f"{Model.system_info()}\nCTranslate2 {ctranslate2.__version__}"


def open_faster_whisper(source: str, folder: Path, threads: int, beams: int) -> Transcribe:
    if not folder.exists():
        converter = ctranslate2.converters.TransformersConverter(source)
        converter.convert(str(folder), quantization="float32")
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    model = faster_whisper.WhisperModel(
        str(folder), device="cpu", compute_type="float32", cpu_threads=threads
    )

    def transcribe(sound: Path) -> str:
        segments, _ = model.transcribe(
            str(sound),
            language="en",
            beam_size=beams,
            temperature=0.0,
            condition_on_previous_text=False,
            no_speech_threshold=None,
        )
        return "".join(segment.text for segment in segments)

    return transcribe


def open_whisper_cpp(source: str, path: Path, threads: int, beams: int) -> Transcribe:
    """It reads no MP3 itself, so it borrows faster-whisper's decoder."""
    if not path.exists():
        _write_ggml(source, path)
    model = Model(
        str(path),
        params_sampling_strategy=int(beams > 1),
        redirect_whispercpp_logs_to=None,
        n_threads=threads,
        language="en",
        n_max_text_ctx=0,
        temperature_inc=0.0,
        suppress_nst=True,
        greedy={"best_of": 1},
        beam_search={"beam_size": beams, "patience": -1.0},
        print_progress=False,
    )

    def transcribe(sound: Path) -> str:
        segments = model.transcribe(faster_whisper.decode_audio(str(sound)))
        return " ".join(segment.text for segment in segments)

    return transcribe


def _write_ggml(source: str, path: Path) -> None:
    """Matrices are in float16, since its convolutions abort on float32."""
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(source, dtype=torch.float32)
    processor, config = transformers.AutoProcessor.from_pretrained(source), model.config
    filters = processor.feature_extractor.mel_filters.T.astype(np.float32)
    words = processor.tokenizer.convert_ids_to_tokens(range(config.eos_token_id))
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}

    with path.open("wb") as file:

        def write(*numbers: int, then: bytes = b"") -> None:
            file.write(struct.pack(f"<{len(numbers)}i", *numbers) + then)

        write(_GGML_MAGIC, config.vocab_size)
        for half, side in (("encoder", "source"), ("decoder", "target")):
            sizes = f"max_{side}_positions", "d_model", f"{half}_attention_heads", f"{half}_layers"
            write(*(getattr(config, size) for size in sizes))
        write(config.num_mel_bins, _GGML_FLOAT16)
        write(*filters.shape, then=filters.tobytes())
        write(len(words))
        for word in words:
            write(len(word), then=bytes(map(byte_of.__getitem__, word)))
        for name, parameter in model.named_parameters():
            for old, new in _GGML_NAMES.items():
                name = name.replace(old, new)
            is_matrix = parameter.ndim > 1 and "positional" not in name
            data = parameter.detach().numpy().astype(np.float16 if is_matrix else np.float32)
            data = data[:, None] if "conv" in name and data.ndim == 1 else data
            header = data.ndim, len(name), data.dtype == np.float16, *reversed(data.shape)
            write(*header, then=name.encode() + data.tobytes())
