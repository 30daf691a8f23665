"""A plain module as one of transformers' models, so that its pipelines and our builders take it."""

from collections.abc import Mapping, Sequence
from inspect import Parameter, Signature, signature
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.models.auto import modeling_auto as classes
from transformers.utils import ModelOutput

from rushlight.compiler.frontend.huggingface.padding import try_model
from rushlight.errors import CompileError
from rushlight.tasks.media import Medium
from rushlight.tasks.text import TOKEN_INPUTS


class Kind(NamedTuple):
    takes: Medium
    table: Mapping[str, Any]
    """transformers' classes of this kind."""
    outputs: Sequence[str] = ("logits",)
    """What a module gives, in order, if it does not name them."""
    class_axis: int | None = -1


_STATES = ("last_hidden_state",)
KINDS = {
    "audio-classification": Kind("sound", classes.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES),
    "automatic-speech-recognition": Kind(
        "sound", classes.MODEL_FOR_CTC_MAPPING_NAMES, class_axis=None
    ),
    "image-classification": Kind("image", classes.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES),
    "object-detection": Kind(
        "image", classes.MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES, ("logits", "pred_boxes"), None
    ),
    "image-segmentation": Kind(
        "image", classes.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES, class_axis=1
    ),
    "depth-estimation": Kind(
        "image", classes.MODEL_FOR_DEPTH_ESTIMATION_MAPPING_NAMES, ("predicted_depth",), None
    ),
    "image-feature-extraction": Kind("image", classes.MODEL_MAPPING_NAMES, _STATES, None),
    "text-classification": Kind("text", classes.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES),
    "token-classification": Kind("text", classes.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES),
    "question-answering": Kind(
        "text",
        classes.MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES,
        ("start_logits", "end_logits"),
        None,
    ),
    "feature-extraction": Kind("text", classes.MODEL_MAPPING_NAMES, _STATES, None),
}


class Adaptor(PreTrainedModel):  # type: ignore[misc]
    def __init__(
        self, module: torch.nn.Module, config: Any, kind: Kind, names: Mapping[str, str]
    ) -> None:
        super().__init__(config)
        self.module, self.kind, self._names = module, kind, names
        self.main_input_name, self.training = next(iter(names)), module.training

    def call(self, *args: object, **kwargs: object) -> ModelOutput:
        given = dict(zip(self._names, args, strict=False)) | kwargs
        result = self.module(
            **{name: given[role] for role, name in self._names.items() if role in given}
        )
        if not isinstance(result, Mapping):
            parts = result if isinstance(result, tuple | list) else [result]
            result = dict(zip(self.kind.outputs, parts, strict=False))
        return ModelOutput(result)

    def count_classes(self, inputs: Mapping[str, object], has_labels: bool) -> None:
        """Holds the labels to the module's result, or numbers the classes if there are none."""
        if self.kind.class_axis is None or not (outputs := try_model(self, inputs)):
            return
        if "logits" not in outputs:
            raise CompileError(f"The module gives {', '.join(outputs)}. Name its scores `logits`.")
        count, named = outputs["logits"].shape[self.kind.class_axis], self.config.num_labels
        if has_labels and count != named:
            raise CompileError(f"The module has {count} classes, and `labels` {named}.")
        self.config.num_labels = count


def poses_as(model: object, *tables: Mapping[str, Any]) -> bool:
    return isinstance(model, Adaptor) and any(model.kind.table is table for table in tables)


def adapt(
    module: torch.nn.Module, config: PreTrainedConfig, task: str, names: Mapping[str, str]
) -> Adaptor:
    """Its `forward` lists what the module takes, since that is how transformers finds out."""

    def forward(self: Adaptor, *args: object, **kwargs: object) -> ModelOutput:
        return self.call(*args, **kwargs)

    listed = (Parameter(x, Parameter.POSITIONAL_OR_KEYWORD, default=None) for x in ("self", *names))
    vars(forward)["__signature__"] = Signature([*listed, Parameter("rest", Parameter.VAR_KEYWORD)])
    own_class = type(type(module).__name__, (Adaptor,), {"forward": forward})
    adaptor: Adaptor = own_class(module, config, KINDS[task], names)
    return adaptor


def roles_of(
    module: torch.nn.Module, task: str, given: Mapping[str, object], sound: str | None
) -> dict[str, str]:
    """The module's name for each of the processor's outputs: the same, or else by position."""
    roles = {
        "text": TOKEN_INPUTS,
        "image": ("pixel_values",),
        "sound": (sound or "input_values", "attention_mask"),
    }[KINDS[task].takes]
    parameters = signature(module.forward).parameters.values()
    names = list(given) or [
        each.name
        for each in parameters
        if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if each.default is Parameter.empty or each.name in roles or "mask" in each.name
    ]
    spare = (role for role in roles if role not in names)
    found = {name if name in roles else next(spare, ""): name for name in names}
    if "" in found or next(iter(found), None) != roles[0]:
        raise CompileError(
            f"For {task}, a module takes {', '.join(roles)} or the first of them, in that order. "
            f"{type(module).__name__}.forward takes {', '.join(names) or 'nothing by name'}."
        )
    return found
