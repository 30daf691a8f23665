"""Chooses and loads the module for a checkpoint."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from transformers import PreTrainedModel, modeling_utils
from transformers.models.auto import modeling_auto as tasks

from rushlight.compiler.frontend.huggingface.adaptor import poses_as
from rushlight.compiler.frontend.huggingface.backbones import without_timm
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.lora import merge_adapter
from rushlight.compiler.frontend.huggingface.mapping import mapping_weights, widen_buffers
from rushlight.compiler.frontend.huggingface.padding import try_model
from rushlight.compiler.frontend.huggingface.sentence_folder import SentenceFolder
from rushlight.compiler.frontend.huggingface.sentence_modules import torch_class
from rushlight.compiler.frontend.huggingface.settings import refusing
from rushlight.compiler.frontend.stand_ins.replacing import replaced_method
from rushlight.errors import CompileError
from rushlight.tasks.labels import Labels, Scoring
from rushlight.tasks.refusals import NoMedia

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
_FOR_TRAINING_ONLY = "masked_spec_embed"
"""What SpecAugment puts in place of frames of sound. Many checkpoints leave it out."""
_SCORING_BY_ACTIVATION: dict[str | None, Scoring] = {
    "Identity": "raw",
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    "Tanh": "tanh",
}


def load_model(checkpoint: Checkpoint, *, embeds: bool) -> PreTrainedModel:
    """In float32 and evaluation mode, with no cache among its outputs."""
    model_class = _choose_class(checkpoint, embeds)
    # The two differ where only one of them follows a setting, such as a cap on the scores.
    is_eager = checkpoint.config._attn_implementation == "eager" or not model_class._supports_sdpa
    may_be_large = is_listed(model_class.__name__, tasks.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
    mapping = mapping_weights(even_float32=may_be_large)
    # With the peft package, transformers would apply an adapter that lies beside the weights.
    with mapping, replaced_method(modeling_utils, "maybe_load_adapters", _no_adapter):
        model, report = checkpoint.load(
            model_class,
            "weights",
            dtype=torch.float32,
            attn_implementation="eager" if is_eager else None,  # sdpa, in each part that has it
            output_loading_info=True,
            **({} if transformers.utils.is_timm_available() else without_timm(checkpoint.config)),
        )
    widen_buffers(model)
    _refuse_random_weights(checkpoint, model, sorted(report["missing_keys"]))
    for adapter in checkpoint.adapters:
        merge_adapter(model, adapter)
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            module.config.use_cache = False
    return model.eval()


def compiled_part(model: PreTrainedModel, *, embeds: bool) -> PreTrainedModel:
    """What `forward` is: the encoder alone, if the decoder would need inputs of its own."""
    if not _needs_decoder_inputs(model):
        return model
    if embeds and try_model(model, {"input_ids": [[0, 1]]}):
        return model  # it makes its decoder's inputs, and those states are pooled
    return model.get_encoder()


def is_causal(model: PreTrainedModel) -> bool:
    name = type(model).__name__
    is_masked = is_listed(name, tasks.MODEL_FOR_MASKED_LM_MAPPING_NAMES)
    return is_listed(name, tasks.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES) and not is_masked


def label_assets(model: PreTrainedModel, folder: SentenceFolder) -> dict[str, bytes]:
    if not (poses_as(model, *_CLASSIFIERS) or is_listed(type(model).__name__, *_CLASSIFIERS)):
        return {}
    config = model.config
    names = [str(config.id2label.get(index, index)) for index in range(config.num_labels)]
    if folder.scores_pairs:
        path = folder.activation or f"torch.nn.{'Sigmoid' if len(names) == 1 else 'Identity'}"
        if scoring := _SCORING_BY_ACTIVATION.get(torch_class(path)):
            return Labels(names, scoring).as_assets()
        return refusing(NoMedia, f"Rushlight does not apply this model's activation_fn, {path}.")
    problem = getattr(config, "problem_type", None)
    if problem == "regression":
        return Labels(names, "raw").as_assets()
    is_independent = problem == "multi_label_classification" or len(names) == 1
    return Labels(names, "sigmoid" if is_independent else "softmax").as_assets()


def is_listed(class_name: str, *tables: Mapping[str, str | tuple[str, ...]]) -> bool:
    return any(
        class_name in ((entry,) if isinstance(entry, str) else entry)
        for table in tables
        for entry in table.values()
    )


def _no_adapter(_: object, name: str, *details: object, **options: object) -> tuple[object, ...]:
    return None, name, options


def _choose_class(checkpoint: Checkpoint, embeds: bool) -> Any:
    """The class that was saved, less any head that served to pretrain it or that pooling skips."""
    for name in checkpoint.config.architectures or ():
        is_pretraining = is_listed(name, *_PRETRAINING) and not is_listed(name, *_GENERATORS)
        has_head = not name.endswith(("Model", "Encoder"))
        is_skipped = embeds and (has_head or is_listed(name, *_GENERATORS))
        if not (is_pretraining or is_skipped) and hasattr(transformers, name):
            return getattr(transformers, name)
    if type(checkpoint.config) not in tasks.MODEL_MAPPING:
        raise CompileError(
            f"transformers {transformers.__version__} has no model class for {checkpoint.name}. "
            "Upgrade it, or load the model yourself and pass the module to rushlight.compile."
        )
    found = tasks.MODEL_MAPPING[type(checkpoint.config)]
    return found[0] if isinstance(found, tuple) else found


def _refuse_random_weights(
    checkpoint: Checkpoint, model: PreTrainedModel, missing: list[str]
) -> None:
    """transformers fills what a checkpoint lacks at random. An optional pooler is dropped."""
    for key in [key for key in missing if key.endswith(_FOR_TRAINING_ONLY)]:
        owner, _, name = key.rpartition(".")
        delattr(model.get_submodule(owner), name)
        missing.remove(key)
    if not missing:
        return
    has_optional_pooler = "add_pooling_layer" in inspect.signature(type(model)).parameters
    if not (has_optional_pooler and all(key.startswith("pooler.") for key in missing)):
        raise CompileError(
            f"{checkpoint.name} lacks {len(missing)} of the weights of {type(model).__name__}, "
            f"such as {missing[0]}. Check `architectures` in its config.json."
        )
    model.pooler = None


def _needs_decoder_inputs(model: PreTrainedModel) -> bool:
    takes_them = "decoder_input_ids" in inspect.signature(model.forward).parameters
    return takes_them and (model.can_generate() or model.base_model is model)
