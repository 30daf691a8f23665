"""What a task's builder is given, and what it adds to a model: methods, assets and samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
import transformers
from transformers import PreTrainedModel

from rushlight.compiler.capture import Prediction, TaskWish
from rushlight.compiler.frontend.exported.entry import Call, Entry, Variant
from rushlight.compiler.frontend.exporting.exporter import export, quietly, summarize
from rushlight.compiler.frontend.huggingface import agreement
from rushlight.compiler.frontend.huggingface.adaptor import poses_as
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.models import is_listed
from rushlight.compiler.frontend.huggingface.quiet import quiet_transformers
from rushlight.compiler.frontend.huggingface.sentence_folder import SentenceFolder
from rushlight.compiler.frontend.huggingface.settings import refusing
from rushlight.errors import CompileError
from rushlight.tasks.base import Task
from rushlight.tasks.refusals import NoTask


@dataclass(frozen=True)
class Subject:
    checkpoint: Checkpoint
    folder: SentenceFolder
    model: PreTrainedModel
    """All that was loaded."""
    module: torch.nn.Module
    """What is compiled as `forward`: the model, or its encoder."""
    given: Mapping[str, object]
    """The caller's example inputs, if any."""
    defaults: Defaults
    label_assets: dict[str, bytes]
    wish: TaskWish
    context: int | None = None
    """The most tokens that a text is to have, if the caller said so."""

    @property
    def inputs(self) -> Mapping[str, object]:
        return self.given or self.defaults.inputs

    @property
    def assets(self) -> dict[str, bytes]:
        """What the file holds with no task: its recipe, tokenizer and labels."""
        return self.defaults.assets | self.label_assets

    def is_saved_as(self, *tables: Mapping[str, Any]) -> bool:
        """Whether the checkpoint's class is in one of transformers' MODEL_FOR_*_MAPPING_NAMES."""
        names = self.checkpoint.config.architectures or [type(self.model).__name__]
        return poses_as(self.model, *tables) or any(is_listed(name, *tables) for name in names)

    def pipeline(self, task: str, **parts: object) -> Any:
        """transformers' own, round the loaded model. `parts` are its tokenizer or processor."""
        return transformers.pipeline(task, **{"model": self.model, "device": "cpu", **parts})


@dataclass(frozen=True)
class AddedMethod:
    name: str
    module: torch.nn.Module
    """Its tensors are stored once, whichever methods share them. Those it writes are state."""
    args: tuple[object, ...]
    dynamic_shapes: object = None
    is_models_own: bool = False
    """As a decoder or a head is. Only such methods are quantised."""
    variants: tuple[Variant, ...] = ()

    def export(self) -> Entry:
        entry = export(self.module.eval(), Call.of(self.args, None), self.dynamic_shapes)
        stays_float = not self.is_models_own
        return replace(entry, name=self.name, variants=self.variants, stays_float=stays_float)


@dataclass(frozen=True)
class Sample:
    """A raw input, on which `predict` must give what the oracle does."""

    input: object
    oracle: Callable[[], object]
    options: Mapping[str, object] = field(default_factory=dict)
    difference: Callable[[Any, Any], str | None] = agreement.difference

    def predict(self) -> Prediction:
        with quietly(), quiet_transformers():
            return Prediction(self.input, self.options, self.oracle(), self.difference)


class Additions(NamedTuple):
    entries: list[Entry]
    assets: dict[str, bytes]
    predictions: list[Prediction]


@dataclass(frozen=True)
class Plan:
    task: Task
    methods: Sequence[AddedMethod | Entry] = ()
    samples: Sequence[Sample] = ()
    assets: Mapping[str, bytes] = field(default_factory=dict)
    defaults: Defaults | None = None
    """In place of the subject's, where `forward` needs other examples or dynamic axes."""
    module: torch.nn.Module | None = None
    """In place of the subject's, where the whole model is not what `forward` should be."""
    dynamic_shapes: object = None
    """Of that module, where `defaults` cannot express them."""
    fallback: "Callable[[], Plan | None]" = lambda: None
    """What is left of it, if it cannot be carried out."""

    def carry_out(self, check: bool) -> Additions:
        try:
            predictions = [sample.predict() for sample in self.samples if check]
            entries = [x if isinstance(x, Entry) else x.export() for x in self.methods]
        except Exception as error:  # transformers runs the samples, and may raise anything
            left = plan.carry_out(False) if (plan := self.fallback()) else Additions([], {}, [])
            return left._replace(assets=left.assets | refuse_task(self.task.name, error))
        return Additions(entries, {**self.assets, **self.task.as_assets()}, predictions)


def refuse_task(name: str, error: Exception) -> dict[str, bytes]:
    reason = str(error) if isinstance(error, CompileError) else f"{summarize(error)}."
    return refusing(NoTask, f"Rushlight does not reproduce this model's {name}. {reason}")
