"""Chooses and loads the module for a checkpoint."""

import inspect
import warnings
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto as tasks

from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.errors import CompileError
from rushlight.tasks.labels import Labels

_CLASSIFIERS = (
    tasks.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
    tasks.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
    tasks.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES,
)
_PRETRAINING = (tasks.MODEL_FOR_MASKED_LM_MAPPING_NAMES, tasks.MODEL_FOR_PRETRAINING_MAPPING_NAMES)
_GENERATORS = (
    tasks.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    tasks.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
)


def load_model(checkpoint: Checkpoint, *, wants_decoder: bool) -> Any:
    """In float32 and evaluation mode, with no cache among its outputs."""
    model_class = _choose_class(checkpoint)
    model, report = checkpoint.load(
        model_class,
        "weights",
        dtype=torch.float32,
        attn_implementation="sdpa" if model_class._supports_sdpa else "eager",
        output_loading_info=True,
    )
    _refuse_random_weights(checkpoint, model, sorted(report["missing_keys"]))
    for module in model.modules():
        if isinstance(module, transformers.PreTrainedModel):
            module.config.use_cache = False
    if _needs_decoder_inputs(model) and not wants_decoder:
        warnings.warn(
            f"{checkpoint.name} has an encoder and a decoder, and only the encoder is compiled. "
            "Give decoder_input_ids among the example inputs to compile both.",
            stacklevel=2,
        )
        model = model.get_encoder()
    return model.eval()


def is_causal(model: Any) -> bool:
    name = type(model).__name__
    is_masked = _is_listed(name, (tasks.MODEL_FOR_MASKED_LM_MAPPING_NAMES,))
    return _is_listed(name, (tasks.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,)) and not is_masked


def label_assets(model: Any) -> dict[str, bytes]:
    if not _is_listed(type(model).__name__, _CLASSIFIERS):
        return {}
    config = model.config
    names = [str(config.id2label.get(index, index)) for index in range(config.num_labels)]
    problem = getattr(config, "problem_type", None)
    if problem == "regression":
        return Labels(names, "raw").as_assets()
    is_independent = problem == "multi_label_classification" or len(names) == 1
    return Labels(names, "sigmoid" if is_independent else "softmax").as_assets()


def _is_listed(class_name: str, tables: tuple[Any, ...]) -> bool:
    return any(
        class_name in ((entry,) if isinstance(entry, str) else entry)
        for table in tables
        for entry in table.values()
    )


def _choose_class(checkpoint: Checkpoint) -> Any:
    """The class that was saved, less any head that only served to pretrain an encoder."""
    for name in checkpoint.config.architectures or ():
        is_pretraining = _is_listed(name, _PRETRAINING) and not _is_listed(name, _GENERATORS)
        if not is_pretraining and hasattr(transformers, name):
            return getattr(transformers, name)
    if type(checkpoint.config) not in tasks.MODEL_MAPPING:
        raise CompileError(
            f"transformers {transformers.__version__} has no model class for {checkpoint.name}. "
            "Upgrade it, or load the model yourself and pass the module to rushlight.compile."
        )
    found = tasks.MODEL_MAPPING[type(checkpoint.config)]
    return found[0] if isinstance(found, tuple) else found


def _refuse_random_weights(checkpoint: Checkpoint, model: Any, missing: list[str]) -> None:
    """transformers fills what a checkpoint lacks at random. An optional pooler is dropped."""
    if not missing:
        return
    has_optional_pooler = "add_pooling_layer" in inspect.signature(type(model)).parameters
    if not (has_optional_pooler and all(key.startswith("pooler.") for key in missing)):
        raise CompileError(
            f"{checkpoint.name} lacks {len(missing)} of the weights of {type(model).__name__}, "
            f"such as {missing[0]}. Check `architectures` in its config.json."
        )
    model.pooler = None


def _needs_decoder_inputs(model: Any) -> bool:
    takes_them = "decoder_input_ids" in inspect.signature(model.forward).parameters
    return takes_them and (model.can_generate() or model.base_model is model)
