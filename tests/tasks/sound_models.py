"""Small models of sound with random weights, and their pipelines."""

import json

import transformers

from tests.checkpoints import TRANSFORMER, save

PIECES = ["<pad>", "<s>", "<unk>", "|", "A", "B", "C", "'", "S", "."]
LABELS = dict(enumerate(["yes", "no", "up", "down", "left", "right", "stop"]))

_WAVEFORM = {
    **TRANSFORMER,
    "conv_dim": (8, 8),
    "conv_kernel": (20, 24),
    "conv_stride": (16, 20),
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}
_WHISPER = {
    "d_model": 16,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 24,
    "max_source_positions": 100,
    "num_mel_bins": 128,
    "init_std": 0.3,
}
_BY_MODEL_TYPE = {
    "whisper": (_WHISPER, lambda: transformers.WhisperFeatureExtractor(128, chunk_length=2)),
    "audio-spectrogram-transformer": (
        {**TRANSFORMER, "max_length": 198, "num_mel_bins": 32},
        lambda: transformers.ASTFeatureExtractor(max_length=198, num_mel_bins=32),
    ),
    "wav2vec2-bert": (TRANSFORMER, lambda: transformers.SeamlessM4TFeatureExtractor()),
}


def save_sound_model(folder, name, extractor=None, spelling=None, **settings):
    """Gives the pipeline. `spelling` holds a tokenizer's settings."""
    model_class = getattr(transformers, name)
    sizes, usual_extractor = _BY_MODEL_TYPE.get(
        model_class.config_class.model_type, (_WAVEFORM, transformers.Wav2Vec2FeatureExtractor)
    )
    parts = {"feature_extractor": extractor or usual_extractor()}
    if name.endswith("CTC"):
        task, head = "automatic-speech-recognition", {"vocab_size": len(PIECES)}
        folder.mkdir()
        (vocabulary := folder / "vocab.json").write_text(
            json.dumps({piece: token for token, piece in enumerate(PIECES)})
        )
        parts["tokenizer"] = transformers.Wav2Vec2CTCTokenizer(str(vocabulary), **spelling or {})
    else:
        task, head = "audio-classification", {"id2label": LABELS}
    config = model_class.config_class(**sizes | head | settings)
    model = save(folder, model_class, config, *parts.values())
    return transformers.pipeline(task, model=model, device="cpu", **parts)
