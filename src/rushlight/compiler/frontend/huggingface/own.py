"""Gives a task to a module of the user's own, by making it look like a checkpoint."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel

from rushlight.compiler.capture import TaskWish
from rushlight.compiler.frontend.exported.entry import Call
from rushlight.compiler.frontend.huggingface import Pretrained, by_name, prepare_model
from rushlight.compiler.frontend.huggingface.adaptor import KINDS, adapt, roles_of
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.plan import Subject
from rushlight.compiler.frontend.huggingface.quiet import quiet_transformers
from rushlight.compiler.frontend.huggingface.sentence_folder import SentenceFolder
from rushlight.compiler.frontend.huggingface.tasks import plan_task
from rushlight.errors import CompileError


class _Saved(Checkpoint):
    """A folder that holds only the processor."""

    def __init__(self, folder: str, title: str, config: PreTrainedConfig) -> None:
        self.is_folder, self.name, self.title, self.config = True, folder, title, config


@contextmanager
def with_task(
    module: torch.nn.Module, call: Call, dynamic_shapes: object, wish: TaskWish
) -> Iterator[Pretrained]:
    """Its plan can be carried out until the block ends."""
    with TemporaryDirectory() as folder:
        with quiet_transformers():
            prepared = _prepare(module, call, dynamic_shapes, wish, folder)
        yield prepared


def _prepare(
    module: torch.nn.Module, call: Call, dynamic_shapes: object, wish: TaskWish, folder: str
) -> Pretrained:
    title, is_theirs = type(module).__name__, isinstance(module, PreTrainedModel)
    config: Any = copy.deepcopy(module.config) if is_theirs else PreTrainedConfig()
    config.architectures = [title]
    if wish.labels is not None:
        _label(config, wish.labels, title, must_fit=is_theirs)
    checkpoint, parts = _Saved(folder, title, config), _parts_of(wish.processor)
    for part in parts:
        part.save_pretrained(folder)
    given = by_name(module, call.args, call.kwargs)

    if not parts:
        return _with_foreign_processor(checkpoint, module, given, dynamic_shapes, wish)
    if is_theirs:
        model = copy.copy(module)
        model.config = config
        for settings in filter(None, (config, getattr(model, "generation_config", None))):
            settings.save_pretrained(folder)
        return prepare_model(checkpoint, model, (), given, dynamic_shapes, wish)

    if wish.name not in KINDS:
        raise CompileError(f"With `processor`, a module needs `task`, one of: {', '.join(KINDS)}.")
    names = roles_of(module, wish.name, given, _main_input_of_sound(parts))
    adaptor = adapt(module, config, wish.name, names)
    by_role = {role: given[name] for role, name in names.items() if name in given}
    prepared = prepare_model(checkpoint, adaptor, (), by_role, dynamic_shapes, wish)
    inputs = {names[role]: value for role, value in prepared.kwargs.items()}
    if dynamic_shapes is None and isinstance(by_default := prepared.dynamic_shapes, dict):
        dynamic_shapes = {names[role]: axes for role, axes in by_default.items()}
    return replace(prepared, module=module, kwargs=inputs, dynamic_shapes=dynamic_shapes or None)


def _with_foreign_processor(
    checkpoint: Checkpoint,
    module: Any,
    given: dict[str, object],
    dynamic_shapes: object,
    wish: TaskWish,
) -> Pretrained:
    """Such as timm's or torchvision's, which the task's builder reads for itself."""
    folder = SentenceFolder(checkpoint)
    subject = Subject(checkpoint, folder, module, module, given, Defaults(), {}, wish)
    plan, refusal = plan_task(subject)
    if plan is None and not refusal:
        raise CompileError(f"Name the task of {checkpoint.title}, with `task`.")
    if not given and plan and plan.defaults:
        module, dynamic_shapes = plan.module or module, dynamic_shapes or plan.dynamic_shapes
        given = by_name(module, list(plan.defaults.inputs.values()), {})
    return Pretrained(checkpoint.title, module, given, dynamic_shapes, refusal, plan)


def _parts_of(processor: object) -> list[Any]:
    """Those of transformers. "hf:NAME" stands for the ones that were saved there."""
    if isinstance(processor, str):
        if not processor.startswith("hf:"):
            raise CompileError(f'`processor` must be an object or "hf:NAME", not {processor!r}.')
        saved = Checkpoint(processor.removeprefix("hf:"))
        return [saved.load(transformers.AutoProcessor, "processor")]
    parts = processor if isinstance(processor, list | tuple) else [processor]
    return [part for part in parts if hasattr(part, "save_pretrained")]


def _label(config: PreTrainedConfig, labels: Sequence[str], title: str, must_fit: bool) -> None:
    if must_fit and len(labels) != config.num_labels:
        raise CompileError(f"{title} has {config.num_labels} classes, and `labels` {len(labels)}.")
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}


def _main_input_of_sound(parts: Sequence[Any]) -> str | None:
    inner = (getattr(part, "feature_extractor", part) for part in parts)
    return next((x.model_input_names[0] for x in inner if hasattr(x, "sampling_rate")), None)
