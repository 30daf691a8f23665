"""What a file says about generating from it."""

from dataclasses import dataclass

from rushlight.tasks.assets import Asset

PREFILL, DECODE = "prefill", "decode"
"""Both methods take (tokens, position), and give the logits of the token that comes next."""


@dataclass(frozen=True)
class GenerationRecipe(Asset):
    """The sampling settings are the model's own, and are defaults."""

    NAME = "generation.json"

    context: int
    end_tokens: list[int]
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
