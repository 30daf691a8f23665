"""What the tasks of texts share. The core tokenises them, and takes them through `forward`."""

from abc import ABC
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rushlight.format.dtypes import Array
from rushlight.runtime.model import Model
from rushlight.runtime.results import arrange_ports
from rushlight.tasks.base import Task, forward_of, named_outputs
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.predictions import ask_core, raw_text


class TextTask(Task, ABC):
    TAKES, TOGETHER = "text", 512

    MAIN_OUTPUT = "logits"

    def prepare(self, model: Model, input: Any, query: str | None = None) -> dict[str, Array]:
        return as_one_batch(model, [input], query)

    def arrays(
        self, model: Model, inputs: Sequence[Any], query: str | None = None
    ) -> Iterable[Mapping[str, Array]]:
        return (outputs for outputs, _ in run_texts(model, inputs, query, self.MAIN_OUTPUT))


def tokenize(assets: Mapping[str, bytes], texts: Sequence[str], query: str | None) -> list[Array]:
    """For each text, the id and the type of each token, as a file with these assets makes them."""
    return _ask(Session(assets), "text/tokens", texts, query)


def as_one_batch(model: Model, texts: Sequence[object], query: str | None) -> dict[str, Array]:
    """The arguments of `forward`."""
    names = map(str, forward_of(model).arguments.keys)
    return dict(zip(names, _ask(model, "text/arguments", texts, query), strict=True))


def run_texts(
    model: Model, texts: Sequence[object], query: str | None, main: str
) -> Iterator[tuple[dict[str, Array], Array]]:
    """Each text's outputs and its mask. The first output is called `main`, if it has no name."""
    for mask, *ports in _ask(model, "text/outputs", texts, query):
        yield named_outputs(arrange_ports(forward_of(model).result, iter(ports)), main), mask


def _ask(subject: Model | Session, key: str, texts: Sequence[object], query: object) -> list[Any]:
    return ask_core(subject, key, list(map(raw_text, texts)), {"query": query})
