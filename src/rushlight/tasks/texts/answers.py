"""The words of a passage that answer a question, however long the passage is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rushlight.tasks.texts.base import TextTask


@dataclass(frozen=True)
class Answers(TextTask):
    MAIN_OUTPUT = "start_logits"

    no_answer_id: int | None
    """The token, such as [CLS], at which the model points if the passage has no answer."""
    puts_question_first: bool

    def describe(self, result: Any) -> Iterable[str]:
        answers = result if isinstance(result, list) else [result]
        return (f"{x['score']:7.1%}  {x['answer'] or 'No answer.'}" for x in answers)
