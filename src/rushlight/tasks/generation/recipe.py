"""What a file says about generating from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rushlight.tasks.assets import Asset

PREFILL, DECODE = "prefill", "decode"
"""Both methods take (tokens, position), and give the logits of the token that comes next."""
VERIFY = "verify"
"""If a file has it, it takes a few tokens, and gives the very logits of `decode` after each."""
ATTEND, FORK = "attend", "fork"
"""A model with an encoder has these and no `prefill`, and its `decode` takes a token a beam."""

DEFAULT_MAX_TOKENS = 256
"""For a caller who gives no limit, and a model that has none."""


@dataclass(frozen=True)
class GenerationRecipe(Asset):
    """The model's own settings. Those from `top_k` on have their meaning in transformers."""

    NAME = "generation.json"
    VERSION = 4

    context: int
    end_tokens: list[int]
    temperature: float = 0.0
    drawing_temperature: float = 1.0
    """For a caller who asks for draws from a model that is otherwise greedy."""
    prefix: str = ""
    """Goes before a text that is continued with no chat template."""
    start_token: int | None = None
    """What the decoder begins with, if the prompt goes to an encoder."""
    source_vocabulary: int | None = None
    """How many tokens that encoder knows."""
    rewind: int | None = None
    """If set, a call may start at 0, or at most this far before the furthest position since."""

    top_k: int = 0
    top_p: float = 1.0
    top_h: float | None = None
    min_p: float = 0.0
    typical_p: float = 1.0
    epsilon_cutoff: float = 0.0
    eta_cutoff: float = 0.0

    repetition_penalty: float = 1.0
    encoder_repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    encoder_no_repeat_ngram_size: int = 0
    sequence_bias: Sequence[tuple[list[int], float]] = ()
    bad_words_ids: Sequence[list[int]] = ()
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()
    forced_bos_token_id: int | None = None
    forced_eos_token_id: Sequence[int] = ()
    remove_invalid_values: bool = False
    exponential_decay_length_penalty: tuple[int, float] | None = None

    num_beams: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    renormalize_logits: bool = False

    min_length: int = 0
    min_new_tokens: int | None = None
    max_length: int | None = None
    max_new_tokens: int | None = None
    max_time: float | None = None
    stop_strings: Sequence[str] = ()
