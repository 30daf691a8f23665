"""Every task that a file can name, and the class in this package that answers it.

A name is that of transformers' pipeline, and "/kind" follows where models do it in different ways.
A checkpoint gets the first task that suits it. Files store these keys, so none may change.
"""

TASKS: dict[str, str] = {
    # Sound
    "automatic-speech-recognition/ctc": "sound.listening:Ctc",
    "audio-classification": "sound.listening:SoundClassification",
    "automatic-speech-recognition/whisper": "sound.whisper:Whisper",
    # Images
    "zero-shot-image-classification": "vision.tasks:ZeroShotLabels",
    "image-classification/transformed": "vision.tasks:ImageLabels",
    "image-classification": "vision.tasks:ImageLabels",
    "object-detection/suppressed": "vision.tasks:SuppressedDetection",
    "object-detection": "vision.tasks:Detection",
    "image-segmentation/queries": "vision.tasks:QuerySegmentation",
    "image-segmentation": "vision.tasks:Segmentation",
    "depth-estimation": "vision.tasks:Depth",
    "image-feature-extraction": "vision.tasks:ImageEmbedding",
    # Text to text
    "translation": "rewriting:Translation",
    "summarization": "rewriting:Summarization",
    "text2text-generation": "rewriting:Rewriting",
    # Text
    "text-classification": "texts.classification:Classification",
    "token-classification": "texts.entities:Entities",
    "question-answering": "texts.answers:Answers",
    "fill-mask": "texts.masks:FillMask",
    "feature-extraction": "texts.embedding:Embedding",
}

GENERATION = "text-generation"
"""A causal language model's, which `generate` serves."""

NO_TASK = "none"
"""Asks for `forward` alone."""


def name_of(key: str) -> str:
    return key.partition("/")[0]
