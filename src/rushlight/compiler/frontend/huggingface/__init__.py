"""Turns "hf:NAME" into a module, example inputs and assets, by its task and configuration."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from rushlight.compiler.axes import AxisSettings
from rushlight.compiler.capture import NO_WISH, TaskWish
from rushlight.errors import CompileError, MissingDependencyError

try:
    import PIL  # noqa: F401
    import torch
    from transformers import PreTrainedModel
except ImportError as error:
    raise MissingDependencyError(
        f"An hf: model or a task needs the `hf` extra, as {error.name} cannot be imported. "
        'Install Rushlight with it: pip install ".[hf]"'
    ) from error

from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.named_axes import shape_inputs
from rushlight.compiler.frontend.exporting.exporter import export
from rushlight.compiler.frontend.huggingface.adaptor import Adaptor
from rushlight.compiler.frontend.huggingface.audio import audio_defaults
from rushlight.compiler.frontend.huggingface.causal import LanguageModel, require_context
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.models import (
    compiled_part,
    is_causal,
    label_assets,
    load_model,
)
from rushlight.compiler.frontend.huggingface.plan import Plan, Subject
from rushlight.compiler.frontend.huggingface.quiet import quiet_transformers
from rushlight.compiler.frontend.huggingface.sentence_folder import SentenceFolder
from rushlight.compiler.frontend.huggingface.settings import caution
from rushlight.compiler.frontend.huggingface.tasks import plan_task
from rushlight.compiler.frontend.huggingface.text import hard_limit, text_defaults
from rushlight.compiler.frontend.huggingface.vision.defaults import image_defaults
from rushlight.compiler.frontend.huggingface.vision.positions import always_interpolating
from rushlight.tasks.table import GENERATION

_DEFAULTS_BY_MAIN_INPUT = {
    "pixel_values": image_defaults,
    "input_ids": text_defaults,
    "input_features": audio_defaults,
    "input_values": audio_defaults,
}


@dataclass(frozen=True)
class Pretrained:
    name: str
    module: torch.nn.Module
    kwargs: dict[str, object]
    dynamic_shapes: object
    assets: dict[str, bytes]
    plan: Plan | None = None
    is_widened: bool = False
    """Whether `forward` takes more sizes for the task's sake."""
    cache: None = None

    def export(self) -> Entry:
        arguments = self.module, Call.of((), self.kwargs), self.dynamic_shapes
        if not self.is_widened:
            return export(*arguments)
        at_any_size = always_interpolating(self.module)
        entry = at_any_size(export)(*arguments)
        return replace(entry, retrace=entry.retrace and at_any_size(entry.retrace))


def load_pretrained(
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    dynamic_shapes: object,
    context: int | None = None,
    wish: TaskWish = NO_WISH,
    adapter: str | None = None,
) -> Pretrained | LanguageModel:
    """`name` is a hub name or a folder. Whatever the caller gives replaces its default.

    A causal language model is prepared for generation, unless the caller describes its inputs.
    """
    if wish.processor is not None or wish.labels is not None:
        raise CompileError("hf:NAME brings its own `processor` and `labels`. Leave them out.")
    with quiet_transformers():
        checkpoint = Checkpoint(name, adapter)
        folder = SentenceFolder(checkpoint)
        model = load_model(checkpoint, embeds=folder.embeds)
        is_described = args or kwargs or dynamic_shapes is not None
        part = compiled_part(model, embeds=folder.embeds)
        if is_causal(part) and not is_described and wish.name in (None, GENERATION):
            if folder.has_modules:
                caution(
                    "Rushlight does not follow this model's modules.json, so the file generates "
                    "text, and gives no scores or embeddings."
                )
            return LanguageModel(checkpoint, model, context)
        has_text_decoder = part is not model and part.main_input_name == "input_ids"
        if context is not None and not has_text_decoder:
            raise CompileError(
                "`context` is for a causal language model that is compiled with no example inputs "
                "or dynamic shapes, or for one that translates or summarises. Leave it out for "
                f"this {type(model).__name__}."
            )
        if context is not None:
            require_context(checkpoint, context, hard_limit(checkpoint, model))
        return prepare_model(checkpoint, model, args, kwargs, dynamic_shapes, wish, context)


def prepare_model(
    checkpoint: Checkpoint,
    model: PreTrainedModel,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    dynamic_shapes: object,
    wish: TaskWish,
    context: int | None = None,
) -> Pretrained:
    folder = SentenceFolder(checkpoint)
    wants_decoder = any(key.startswith("decoder_") for key in kwargs)
    module = model if wants_decoder else compiled_part(model, embeds=folder.embeds)
    find_defaults = _find_defaults(module)
    defaults = find_defaults(checkpoint, module, folder) if find_defaults else Defaults()
    given = by_name(module, args, kwargs)
    if isinstance(model, Adaptor):
        model.count_classes(given or defaults.inputs, has_labels=wish.labels is not None)
    labels = label_assets(module, folder)
    subject = Subject(checkpoint, folder, model, module, given, defaults, labels, wish, context)
    plan, refusal = plan_task(subject)

    defaults = (plan and plan.defaults) or defaults
    is_widened = defaults.dynamic != subject.defaults.dynamic or bool(defaults.free)
    if plan and plan.module:
        module = plan.module
    inputs = given or _default_inputs(checkpoint, module, defaults)
    assets = (defaults.assets if defaults.describes(inputs) else {}) | labels | refusal
    if plan and given and not defaults.describes(given):
        if wish.name:
            raise CompileError(
                f"For {wish.name}, the example inputs may be only {', '.join(defaults.prepared)}."
            )
        plan = None
    if (plan is None or refusal) and module is not model:
        caution(
            f"{checkpoint.name} has an encoder and a decoder, and only the encoder is compiled. "
            "Give decoder_input_ids among the example inputs to compile both."
        )

    if dynamic_shapes is None or isinstance(dynamic_shapes, AxisSettings):
        settings = dynamic_shapes or AxisSettings()
        inputs, dynamic_shapes = shape_inputs(inputs, defaults.axes(inputs), settings)
        if not given:
            dynamic_shapes = defaults.with_free_axes(dynamic_shapes, settings)
    title = checkpoint.title
    return Pretrained(title, module, inputs, dynamic_shapes or None, assets, plan, is_widened)


def _find_defaults(module: PreTrainedModel) -> Callable[..., Defaults] | None:
    """A model with a tower for images and another for texts has no main input."""
    has_towers = hasattr(module, "get_text_features") and hasattr(module, "get_image_features")
    return None if has_towers else _DEFAULTS_BY_MAIN_INPUT.get(str(module.main_input_name))


def _default_inputs(
    checkpoint: Checkpoint, module: PreTrainedModel, defaults: Defaults
) -> dict[str, object]:
    parameters = inspect.signature(module.forward).parameters
    if not defaults.inputs or sum(name in parameters for name in _DEFAULTS_BY_MAIN_INPUT) > 1:
        raise CompileError(
            f"Cannot make example inputs for {checkpoint.name} ({type(module).__name__}). They are "
            "made for models of one image, text or sound, from the processor saved with the "
            "model. Give your own, with `kwargs` or --input."
        )
    return by_name(module, (), defaults.inputs)


def by_name(
    module: torch.nn.Module, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """The arguments in the order of `forward`, which a file's callers may then rely on."""
    try:
        bound = inspect.signature(module.forward).bind_partial(*args, **kwargs)
    except TypeError as error:
        raise CompileError(
            f"The example inputs do not fit {type(module).__name__}.forward: {error}."
        ) from error
    named: dict[str, object] = {}
    for name, value in bound.arguments.items():
        is_rest = bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        named |= value if is_rest else {name: value}
    return {
        name: torch.as_tensor(value) if hasattr(value, "__array__") else value
        for name, value in named.items()
    }
