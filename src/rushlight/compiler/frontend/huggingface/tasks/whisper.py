"""Speech to text by Whisper's method, with the settings that transformers' pipeline would use."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoFeatureExtractor, PreTrainedModel
from transformers.models.whisper.generation_whisper import WhisperGenerationMixin
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from rushlight.compiler.frontend.exported.entry import Entry
from rushlight.compiler.frontend.huggingface.cached_decoder import CachedDecoder, Room
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.generation import generation_recipe
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.sound.features import LogMel, features_of, probe
from rushlight.compiler.frontend.huggingface.sound.resampling import resample_entry
from rushlight.compiler.frontend.huggingface.tables import WHISPER_GENERATION
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.tokenizing import tokenizer_assets
from rushlight.tasks.sound.whisper import Framing, Markers, Whisper

_PIPELINE_BEAMS, _PIPELINE_LENGTH = {"num_beams": 5}, {"max_new_tokens": 256}
_SAMPLE_TOKENS = 6


class _Measure(nn.Module):
    def __init__(self, log_mel: LogMel) -> None:
        super().__init__()
        self.log_mel = log_mel

    def forward(self, samples: Tensor) -> Tensor:
        return self.log_mel.levels(samples)


class _Scale(nn.Module):
    def __init__(self, log_mel: LogMel) -> None:
        super().__init__()
        self._scaled = log_mel.scaled

    def forward(self, levels: Tensor, peak: Tensor, frames: Tensor) -> Tensor:
        is_heard = torch.arange(len(levels)) < frames
        return torch.where(is_heard, self._scaled(levels, peak), 0)


@builds(
    "automatic-speech-recognition/whisper",
    suits=lambda subject: isinstance(subject.model, WhisperGenerationMixin),
)
def build(subject: Subject) -> Plan:
    checkpoint, model = subject.checkpoint, subject.model
    if (tokenizer := checkpoint.tokenizer) is None:
        raise UnfollowedError("It has no tokenizer. Save one beside it.")
    extractor = checkpoint.load(AutoFeatureExtractor, "feature extractor")
    if not isinstance(log_mel := features_of(extractor), LogMel) or log_mel.padding:
        raise UnfollowedError("Its features are not Whisper's, padded with silence.")
    task = read_task(checkpoint, model, extractor)
    framing, recipe = task.framing, task.recipe

    sound = probe(framing.rate, seconds=1)
    span = (framing.window - 1) * framing.hop + framing.width
    samples = F.pad(sound, (0, span - len(sound)))
    levels, frames = log_mel.levels(samples), torch.tensor(framing.window // 2)
    draws = torch.Generator().manual_seed(0)
    states = torch.randn(1, framing.positions, model.config.d_model, generator=draws)
    methods: list[AddedMethod | Entry] = [
        resample_entry(),
        AddedMethod("measure", _Measure(log_mel), (samples,)),
        AddedMethod("scale", _Scale(log_mel), (levels, levels.max(), frames)),
        *CachedDecoder(model, states, Room(recipe.context, recipe.num_beams)).export(),
    ]

    options = {"max_new_tokens": min(_SAMPLE_TOKENS, recipe.context // 2)}
    pipeline = subject.pipeline(task.name, tokenizer=tokenizer, feature_extractor=extractor)
    sample = Sample(sound.numpy(), lambda: pipeline(sound.numpy(), **options), options)
    return Plan(task, methods, [sample], tokenizer_assets(checkpoint, tokenizer))


def read_task(checkpoint: Checkpoint, model: PreTrainedModel, extractor: Any) -> Whisper:
    config, saved, keys = model.config, model.generation_config, WHISPER_GENERATION.keys
    WHISPER_GENERATION.review({key: getattr(saved, key, None) for key in keys})
    defaults = _PIPELINE_BEAMS | ({} if saved.max_length else _PIPELINE_LENGTH)
    framing = Framing(
        rate=extractor.sampling_rate,
        hop=extractor.hop_length,
        width=extractor.n_fft,
        bands=extractor.feature_size,
        window=extractor.nb_max_frames,
        positions=config.max_source_positions,
    )
    return Whisper(
        framing,
        _markers(saved, config, checkpoint.tokenizer),
        generation_recipe(checkpoint, model, config.max_target_positions, defaults, keys),
        default_language=getattr(saved, "language", None),
        default_task=getattr(saved, "task", None),
        return_timestamps=bool(getattr(saved, "return_timestamps", False)),
    )


def _markers(saved: Any, config: Any, tokenizer: Any) -> Markers:
    no_timestamps = getattr(saved, "no_timestamps_token_id", None)
    languages = getattr(saved, "lang_to_id", None) or {}
    is_multilingual = getattr(saved, "is_multilingual", True)
    return Markers(
        start=saved.decoder_start_token_id,
        end=saved.eos_token_id,
        no_timestamps=no_timestamps,
        first_timestamp=1 + (no_timestamps or tokenizer.convert_tokens_to_ids("<|notimestamps|>")),
        latest_start=getattr(saved, "max_initial_timestamp_index", None),
        silent=sorted(tokenizer.all_special_ids),
        languages=dict(sorted((name.strip("<|>"), token) for name, token in languages.items())),
        language_codes=TO_LANGUAGE_CODE if languages else {},
        tasks=getattr(saved, "task_to_id", {}) if is_multilingual else {},
        forced=_forced_tokens(saved, config),
    )


def _forced_tokens(saved: Any, config: Any) -> list[int | None]:
    key = "forced_decoder_ids"
    if (pairs := getattr(saved, key, None)) is None:
        pairs = getattr(config, key, None) or []
    if [place for place, _ in pairs] != list(range(1, len(pairs) + 1)):
        WHISPER_GENERATION.refuse(key, pairs)
    return [token for _, token in pairs]
