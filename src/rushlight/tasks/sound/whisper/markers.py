"""The tokens that are not words, and the prompts that are made of them."""

from collections.abc import Callable
from dataclasses import dataclass

from rushlight.tasks.options import OptionError


@dataclass(frozen=True)
class Markers:
    start: int
    end: int
    """Every token below this one is text."""
    no_timestamps: int | None
    """None if the model's settings do not provide for timestamps."""
    first_timestamp: int
    """So is every token above it. Each is one of the encoder's positions later than the last."""
    latest_start: int | None
    """In positions, for the first timestamp of a window."""
    silent: list[int]
    """Those that no transcript shows."""
    languages: dict[str, int]
    """By code. A model that knows only English has none."""
    language_codes: dict[str, str]
    """By name. Of several for one language, the first is the usual one."""
    tasks: dict[str, int]
    forced: list[int | None]
    """What follows the start if no language or task is named. None stands for the language."""

    def is_word(self, token: int) -> bool:
        return token < self.first_timestamp and token not in self.silent

    def opening(self, language: str | None, task: str | None) -> list[int | None]:
        """What follows the start. None stands for the language, if that must be detected."""
        if language is None and task is None:
            return self.forced or [None]
        if not (self.languages and self.tasks):
            raise OptionError("This model takes no language or task. Leave them out.")
        if (task := task or "transcribe") not in self.tasks:
            raise OptionError(f"The task must be {' or '.join(self.tasks)}, not {task!r}.")
        return [None if language is None else self._language_token(language), self.tasks[task]]

    def prompt(
        self, opening: list[int | None], has_timestamps: bool, detect: Callable[[], int]
    ) -> list[int]:
        if opening[0] is None and self.languages:
            opening = [detect(), *opening[1:]]
        ending = None if has_timestamps else self.no_timestamps
        tokens = [self.start, *(x for x in opening if x != self.no_timestamps), ending]
        return [token for token in tokens if token is not None]

    def language_named(self, token: int) -> str | None:
        names = self.language_codes.items()
        return next((name for name, code in names if self.languages.get(code) == token), None)

    def _language_token(self, language: str) -> int:
        name = str(language).lower().removeprefix("<|").removesuffix("|>")
        if (token := self.languages.get(self.language_codes.get(name, name))) is None:
            raise OptionError(
                f"This model knows no language {language!r}. Give its name in English, or one of: "
                f"{', '.join(sorted(self.languages))}."
            )
        return token
