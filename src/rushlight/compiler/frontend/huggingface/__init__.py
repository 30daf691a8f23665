"""Turns "hf:NAME" into a module, example inputs and assets, by its task and configuration."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rushlight.compiler.axes import AxisSettings
from rushlight.compiler.capture import TaskWish
from rushlight.errors import CompileError, MissingDependencyError

try:
    import PIL  # noqa: F401
    import torch
    from transformers import PreTrainedModel
except ImportError as error:
    raise MissingDependencyError(
        f"Compiling an hf: model needs the `hf` extra, as {error.name} cannot be imported. "
        'Install Rushlight with it: pip install ".[hf]"'
    ) from error

from rushlight.compiler.frontend.exported.entry import Call, Entry
from rushlight.compiler.frontend.exported.named_axes import shape_inputs
from rushlight.compiler.frontend.exporting.exporter import export
from rushlight.compiler.frontend.huggingface.audio import audio_defaults
from rushlight.compiler.frontend.huggingface.causal import LanguageModel
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint, Defaults
from rushlight.compiler.frontend.huggingface.image import image_defaults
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
from rushlight.compiler.frontend.huggingface.text import text_defaults

_NO_WISH = TaskWish()
_DEFAULTS_BY_MAIN_INPUT = {
    "pixel_values": image_defaults,
    "input_ids": text_defaults,
    "input_features": audio_defaults,
    "input_values": audio_defaults,
}


@dataclass(frozen=True)
class Pretrained:
    name: str
    module: PreTrainedModel
    kwargs: dict[str, object]
    dynamic_shapes: object
    assets: dict[str, bytes]
    plan: Plan | None = None

    def export(self) -> Entry:
        return export(self.module, Call.of((), self.kwargs), self.dynamic_shapes)


def load_pretrained(
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    dynamic_shapes: object,
    context: int | None = None,
    wish: TaskWish = _NO_WISH,
) -> Pretrained | LanguageModel:
    """`name` is a hub name or a folder. Whatever the caller gives replaces its default.

    A causal language model is prepared for generation, unless the caller describes its inputs.
    """
    with quiet_transformers():
        checkpoint = Checkpoint(name)
        folder = SentenceFolder(checkpoint)
        wants_decoder = any(key.startswith("decoder_") for key in kwargs)
        model = load_model(checkpoint, embeds=folder.embeds)
        module = model if wants_decoder else compiled_part(model, embeds=folder.embeds)
        if is_causal(module) and not (args or kwargs) and dynamic_shapes is None:
            if folder.has_modules:
                caution(
                    "Rushlight does not follow this model's modules.json, so the file generates "
                    "text, and gives no scores or embeddings."
                )
            return LanguageModel(checkpoint, module, context)
        if context is not None:
            raise CompileError(
                "`context` is for a causal language model that is compiled with no example inputs "
                f"or dynamic shapes. Leave it out for this {type(module).__name__}."
            )
        find_defaults = _DEFAULTS_BY_MAIN_INPUT.get(str(module.main_input_name))
        defaults = find_defaults(checkpoint, module, folder) if find_defaults else Defaults()
        given, labels = _by_name(module, args, kwargs), label_assets(module, folder)
        subject = Subject(checkpoint, folder, model, module, given, defaults, labels, wish)
        plan, refusal = plan_task(subject)

    defaults = (plan and plan.defaults) or defaults
    inputs = given or _default_inputs(checkpoint, module, defaults)
    assets = (defaults.assets if defaults.describes(inputs) else {}) | labels | refusal
    if given and not defaults.describes(given):
        plan = None
    if plan is None and module is not model:
        caution(
            f"{checkpoint.name} has an encoder and a decoder, and only the encoder is compiled. "
            "Give decoder_input_ids among the example inputs to compile both."
        )

    if dynamic_shapes is None or isinstance(dynamic_shapes, AxisSettings):
        settings = dynamic_shapes or AxisSettings()
        inputs, dynamic_shapes = shape_inputs(inputs, defaults.axes(inputs), settings)
    return Pretrained(checkpoint.title, module, inputs, dynamic_shapes or None, assets, plan)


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
    return _by_name(module, (), defaults.inputs)


def _by_name(
    module: PreTrainedModel, args: Sequence[object], kwargs: Mapping[str, object]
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
