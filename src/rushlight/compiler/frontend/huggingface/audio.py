"""Example inputs for models of sound."""

import numpy as np
from transformers import AutoFeatureExtractor, PreTrainedModel

from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults


def audio_defaults(checkpoint: Checkpoint, model: PreTrainedModel, _folder: object) -> Defaults:
    """The features of a rising tone of one second, which the extractor may pad."""
    if not checkpoint.find("preprocessor_config.json", "processor_config.json"):
        return Defaults()
    extractor = checkpoint.load(AutoFeatureExtractor, "feature extractor")
    rate = extractor.sampling_rate
    seconds = np.arange(rate) / rate
    tone = 0.5 * np.sin(2 * np.pi * (200 + 1500 * seconds) * seconds)
    features = extractor(tone.astype(np.float32), sampling_rate=rate, return_tensors="pt")
    return Defaults({model.main_input_name: features[model.main_input_name].contiguous()})
