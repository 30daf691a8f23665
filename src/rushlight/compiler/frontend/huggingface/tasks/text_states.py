"""Plans the tasks that go on from an encoder's states: embedding a text, and filling its masks."""

from dataclasses import replace

import torch
from torch.export import Dim
from transformers.models.auto import modeling_auto as classes

from rushlight.compiler.frontend.exporting.exporter import quietly, summarize
from rushlight.compiler.frontend.huggingface import agreement
from rushlight.compiler.frontend.huggingface.masked_head import MaskedHead, load_with_head
from rushlight.compiler.frontend.huggingface.padding import try_model
from rushlight.compiler.frontend.huggingface.plan import AddedMethod, Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.pooling import Pooler, without_pooling
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError, caution
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.text_samples import (
    PASSAGE,
    fitting,
    run_eagerly,
    stored_tokens,
    tokenizer_of,
)
from rushlight.errors import CompileError
from rushlight.tasks.base import FINISH
from rushlight.tasks.pooling import Pooling
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.embedding import STATES, Embedding
from rushlight.tasks.texts.masks import HEAD, FillMask


def _embeds(subject: Subject) -> bool:
    return {TextRecipe.NAME, Pooling.NAME} <= subject.assets.keys()


def _fills_masks(subject: Subject) -> bool:
    """A model that was saved for pretraining has that head among others, if it has it at all."""
    return (
        _embeds(subject)
        and subject.module is subject.model
        and not subject.folder.has_modules
        and type(subject.checkpoint.config) in classes.MODEL_FOR_MASKED_LM_MAPPING
        and tokenizer_of(subject).mask_token_id is not None
        and subject.is_saved_as(
            classes.MODEL_FOR_MASKED_LM_MAPPING_NAMES, classes.MODEL_FOR_PRETRAINING_MAPPING_NAMES
        )
    )


@builds("feature-extraction", suits=_embeds)
def embedding(subject: Subject) -> Plan:
    pooling, text = Pooling.find(subject.assets), fitting(subject, PASSAGE)
    assert pooling
    with quietly():
        states = run_eagerly(subject, stored_tokens(subject, text))[STATES].numpy()
    states = states[:, None] if states.ndim == 2 else states  # the module has pooled for itself
    pooler = Pooler(pooling, subject.assets, states.shape[2])
    example = torch.from_numpy(states).repeat(2, 2, 1)
    mask = torch.ones(example.shape[:2], dtype=torch.int64)
    mask[1, states.shape[1] :] = 0
    axes = {0: Dim("batch", min=1), 1: Dim("length", min=1)}
    return Plan(
        Embedding(),
        [AddedMethod(FINISH, pooler, (example, mask), (axes, axes))],
        [Sample(text, lambda: pooling.apply(states, None, subject.assets)[0])],
        defaults=replace(subject.defaults, assets=without_pooling(subject.defaults.assets)),
    )


@builds("fill-mask", suits=_fills_masks)
def fill_mask(subject: Subject) -> Plan:
    plan, tokenizer, is_chosen = embedding(subject), tokenizer_of(subject), bool(subject.wish.name)
    try:
        head, sample = _head_and_sample(subject)
    except Exception as error:  # transformers may raise anything
        if is_chosen:
            raise
        if subject.is_saved_as(classes.MODEL_FOR_MASKED_LM_MAPPING_NAMES):
            reason = error if isinstance(error, CompileError) else f"{summarize(error)}."
            caution(f"The file gives embeddings, and does not fill masks. {reason}")
        return plan
    return replace(
        plan,
        task=FillMask(tokenizer.mask_token_id, tokenizer.pad_token_id, not is_chosen),
        methods=[*plan.methods, head],
        samples=[sample] if is_chosen else [sample, *plan.samples],
    )


def _head_and_sample(subject: Subject) -> tuple[AddedMethod, Sample]:
    whole, tokenizer = load_with_head(subject.checkpoint), tokenizer_of(subject)
    text = fitting(subject, f"The {tokenizer.mask_token} of {PASSAGE}")
    tokens, head = tokenizer(text), MaskedHead(whole)
    # Every other token, to show that the head reads each alone.
    states = run_eagerly(subject, tokens)[STATES][0, ::2].contiguous()
    expected = try_model(whole, {name: [row] for name, row in tokens.items()})
    with torch.no_grad():
        logits = head(states).numpy()
    if not expected or agreement.difference(logits, expected["logits"][0, ::2].numpy()):
        raise UnfollowedError(f"The head of {type(whole).__name__} does not run apart from it.")
    method = AddedMethod(HEAD, head, (states,), ({0: Dim("masks", min=1)},), is_models_own=True)
    oracle = subject.pipeline("fill-mask", model=whole, tokenizer=tokenizer)
    return method, Sample(text, lambda: oracle(text))
