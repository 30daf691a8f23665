"""Compiles Whisper into one file with `encode` and `decode` methods, and its caches as state."""

import argparse
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

import rushlight
from examples.whisper.audio import SAMPLE_RATE, SECONDS


class LogMel(nn.Module):
    """Whisper's spectrogram, with the Fourier transform written as a matrix product."""

    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.width, self.hop = extractor.n_fft, extractor.hop_length
        waves = torch.fft.rfft(torch.diag(torch.hann_window(self.width, dtype=torch.float64)))
        self.waves = nn.Buffer(torch.cat([waves.real.T, waves.imag.T]).float())
        self.filters = nn.Buffer(torch.tensor(extractor.mel_filters).T.contiguous().float())

    def forward(self, samples: Tensor) -> Tensor:
        padded = F.pad(samples[None], (self.width // 2, self.width // 2), mode="reflect")
        frames = padded.unfold(1, self.width, self.hop)[:, :-1]
        real, imaginary = F.linear(frames, self.waves).chunk(2, dim=-1)
        levels = F.linear(real**2 + imaginary**2, self.filters).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8).transpose(1, 2) + 4) / 4


class CachedLayer(nn.Module):
    """A decoder layer that keeps the keys and values of the sound, and of the text so far."""

    def __init__(self, layer: Any, config: Any) -> None:
        super().__init__()
        self.layer = layer
        self.heads = config.decoder_attention_heads
        width = config.d_model // self.heads
        self.sound_keys = nn.Buffer(torch.zeros(1, self.heads, config.max_source_positions, width))
        self.sound_values = nn.Buffer(torch.zeros_like(self.sound_keys))
        self.text_keys = nn.Buffer(torch.zeros(1, self.heads, config.max_target_positions, width))
        self.text_values = nn.Buffer(torch.zeros_like(self.text_keys))

    def listen(self, sound: Tensor) -> None:
        self.sound_keys.copy_(self._split(self.layer.encoder_attn.k_proj(sound)))
        self.sound_values.copy_(self._split(self.layer.encoder_attn.v_proj(sound)))

    def forward(self, x: Tensor, position: Tensor, visible: Tensor) -> Tensor:
        layer = self.layer
        text = layer.self_attn_layer_norm(x)
        self.text_keys.index_copy_(2, position, self._split(layer.self_attn.k_proj(text)))
        self.text_values.index_copy_(2, position, self._split(layer.self_attn.v_proj(text)))
        x = x + self._attend(layer.self_attn, text, self.text_keys, self.text_values, visible)
        text = layer.encoder_attn_layer_norm(x)
        x = x + self._attend(layer.encoder_attn, text, self.sound_keys, self.sound_values, None)
        return x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _attend(
        self, attention: Any, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None
    ) -> Tensor:
        mixed = F.scaled_dot_product_attention(self._split(attention.q_proj(x)), keys, values, mask)
        return attention.out_proj(mixed.transpose(1, 2).flatten(2))


class Whisper(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=torch.float32)
        decoder = model.get_decoder()
        self.log_mel = LogMel(transformers.AutoFeatureExtractor.from_pretrained(name))
        self.encoder = model.get_encoder()
        self.words = decoder.embed_tokens
        self.positions = decoder.embed_positions.weight
        self.layers = nn.ModuleList(CachedLayer(layer, model.config) for layer in decoder.layers)
        self.norm = decoder.layer_norm
        self.banned = nn.Buffer(banned_tokens(model.generation_config, model.config.vocab_size))
        self.position = nn.Buffer(torch.zeros(1, dtype=torch.int64))

    def encode(self, samples: Tensor) -> None:
        """Hears 30 seconds of sound, and starts a new transcript."""
        sound = self.encoder(self.log_mel(samples)).last_hidden_state
        for layer in self.layers:
            layer.listen(sound)
        self.position.zero_()

    def decode(self, token: Tensor) -> Tensor:
        """Takes the latest token, and gives the most likely next one."""
        x = (self.words(token) + self.positions[self.position])[None]
        visible = (torch.arange(len(self.positions)) <= self.position)[None]
        for layer in self.layers:
            x = layer(x, self.position, visible)
        logits = F.linear(self.norm(x[0]), self.words.weight)
        banned = self.banned[self.position.clamp(max=len(self.banned) - 1)]
        self.position.add_(1)
        return logits.masked_fill(banned, -torch.inf).argmax(dim=-1)


def banned_tokens(generation: Any, vocabulary: int) -> Tensor:
    """What may not come at each step: language, task, no timestamps, first word, and the rest."""
    banned = torch.zeros(5, vocabulary, dtype=torch.bool)
    banned[:3] = True
    banned[0, list(generation.lang_to_id.values())] = False
    banned[1, generation.task_to_id["transcribe"]] = False
    banned[2, generation.no_timestamps_token_id] = False
    banned[3, generation.begin_suppress_tokens] = True
    banned[3:, generation.suppress_tokens] = True
    return banned


class Method(nn.Module):
    """torch.export traces only `forward`. Buffers with the same name are one state in the file."""

    def __init__(self, whisper: Whisper, name: str) -> None:
        super().__init__()
        self.whisper, self.name = whisper, name

    def forward(self, value: Tensor) -> Any:
        return getattr(self.whisper, self.name)(value)


def export(path: Path, name: str = "openai/whisper-tiny") -> None:
    """Writes the model, and beside it the vocabulary that turns tokens into text."""
    whisper = Whisper(name)
    noise = torch.randn(SECONDS * SAMPLE_RATE, generator=torch.Generator().manual_seed(0)) / 10
    examples = {"encode": noise, "decode": torch.zeros(1, dtype=torch.int64)}
    with torch.no_grad():
        methods = {
            method: torch.export.export(Method(whisper, method).eval(), (example,))
            for method, example in examples.items()
        }
    rushlight.compile(methods).save(path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.backend_tokenizer.save(str(path.with_suffix(".tokenizer.json")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .rush file to write")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a multilingual Whisper")
    options = parser.parse_args()
    export(options.output, options.model)
