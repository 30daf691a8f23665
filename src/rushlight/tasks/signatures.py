"""The core's task functions, each with its options as keywords.

The core's table is written from these, and so are the flags of `run` and what rushlight_task
tells a binding. A function that is an option, such as `progress`, is Python's alone.
"""

from collections.abc import Callable, Iterator, Sequence
from types import UnionType
from typing import Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from rushlight.tasks.media import Medium

_F = TypeVar("_F", bound=Callable[..., None])


class Signature(NamedTuple):
    takes: Medium
    function: Callable[..., None]


SIGNATURES: dict[str, Signature] = {}
"""By the keys of table.py. Any other key is a question that only Python may ask."""


def _answers(takes: Medium, *keys: str) -> Callable[[_F], _F]:
    def declare(function: _F) -> _F:
        SIGNATURES.update(dict.fromkeys(keys, Signature(takes, function)))
        return function

    return declare


def kinds_of(annotation: object) -> Iterator[object]:
    """Each type that an option allows, and each literal word."""
    if get_origin(annotation) in (Union, UnionType, Literal):
        for part in get_args(annotation):
            yield from kinds_of(part)
    else:
        yield annotation


# Text


@_answers("text", "text-classification")
def classify_texts(
    *,
    query: str | None = None,
    top_k: int | None = 1,
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = None,
    truncation: bool | None = None,
) -> None: ...


@_answers("text", "token-classification")
def find_entities(
    *,
    aggregation_strategy: Literal["none", "simple", "first", "average", "max"] = "none",
    stride: int | None = None,
    ignore_labels: Sequence[str] = ("O",),
) -> None: ...


@_answers("text", "question-answering")
def answer_questions(
    *,
    query: str,
    top_k: int = 1,
    max_answer_len: int = 15,
    max_seq_len: int | None = None,
    doc_stride: int | None = None,
    handle_impossible_answer: bool = False,
    align_to_words: bool = True,
) -> None: ...


@_answers("text", "fill-mask")
def fill_masks(
    *, query: str | None = None, top_k: int = 5, targets: str | Sequence[str] | None = None
) -> None: ...


@_answers("text", "feature-extraction")
def embed_texts(*, query: str | None = None) -> None: ...


@_answers("text", "text/tokens")
def tokenize_texts(*, query: str | None) -> None: ...


@_answers("text", "text/arguments")
def batch_texts(*, query: str | None) -> None: ...


@_answers("text", "text/outputs")
def run_texts(*, query: str | None) -> None: ...


# Images


@_answers("image", "image-classification", "image-classification/transformed")
def classify_image(*, top_k: int = 5) -> None:
    """A photograph's best labels."""


@_answers("image", "zero-shot-image-classification")
def classify_by_labels(
    *, candidate_labels: Sequence[str], hypothesis_template: str = "This is a photo of {}."
) -> None:
    """Which of the caller's own labels fit it."""


@_answers("image", "object-detection")
def detect_objects(*, threshold: float = 0.5) -> None:
    """The things in it, each with a label, a score and a box."""


@_answers("image", "object-detection/suppressed")
def detect_chosen_objects(*, threshold: float = 0.5) -> None:
    """The same, from a model that chooses and places its own boxes."""


@_answers("image", "image-segmentation")
def segment_image(*, subtask: Literal["semantic"] | None = None) -> None:
    """Its regions, each with a label and a mask."""


@_answers("image", "image-segmentation/queries")
def segment_by_queries(
    *,
    subtask: Literal["panoptic", "instance", "semantic"] | None = None,
    threshold: float = 0.9,
    mask_threshold: float = 0.5,
    overlap_mask_area_threshold: float = 0.5,
) -> None:
    """The same, from a model that has a mask for each of its queries."""


@_answers("image", "depth-estimation")
def estimate_depth() -> None:
    """How near each pixel is."""


@_answers("image", "image-feature-extraction")
def embed_image(*, pool: bool = True) -> None:
    """The photograph as a vector."""


@_answers("image", "image/arguments")
def list_image_arguments() -> None:
    """What `forward` takes for it, flattened."""


@_answers("image", "image/pixels")
def show_image(*, grey: bool) -> None:
    """What `prepare` takes for it."""


# Sound

SoundFunction = Literal["softmax", "sigmoid", "none"]


@_answers("sound", "audio-classification")
def classify_sound(
    *, top_k: int | None = None, function_to_apply: SoundFunction | None = None
) -> None:
    """The labels that best fit a recording."""


@_answers("sound", "automatic-speech-recognition/ctc")
def transcribe_by_ctc(
    *,
    return_timestamps: bool | Literal["word", "char"] | None = None,
    chunk_length_s: float = 30,
    stride_length_s: float | None = None,
    progress: Callable[[float], None] | None = None,
) -> None:
    """The words, from a piece of text or a blank for each frame."""


@_answers("sound", "automatic-speech-recognition/whisper")
def transcribe_by_whisper(
    *,
    language: str | None = None,
    task: str | None = None,
    return_timestamps: bool | None = False,
    return_language: bool | None = False,
    return_segments: bool | None = False,
    num_beams: int | None = None,
    max_new_tokens: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> None:
    """The words, from a decoder that hears one window at a time."""


@_answers("sound", "sound/arguments")
def give_sound_arguments() -> None:
    """A list of the tensors that `forward` takes."""


@_answers("sound", "sound/logits")
def give_sound_logits() -> None:
    """The model's own output, as a batch of one."""


@_answers("sound", "sound/spelling")
def spell_frames() -> None:
    """What CTC writes for a tensor that has each frame's token."""


@_answers("sound", "sound/window")
def give_first_window() -> None:
    """The first features that Whisper's encoder takes."""


# Text to text


@_answers("text", "translation", "summarization", "text2text-generation")
def rewrite(
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    truncation: bool = False,
    max_new_tokens: int | None = None,
    max_length: int | None = None,
    min_length: int | None = None,
    num_beams: int | None = None,
    length_penalty: float | None = None,
    no_repeat_ngram_size: int | None = None,
    do_sample: bool | None = None,
) -> None:
    """The text that a model with an encoder makes from a text."""
