"""Plans the tasks of text encoders that need no method but `forward`."""

from collections.abc import Mapping
from typing import Any

import torch
from transformers.models.auto import modeling_auto as classes

from rushlight.compiler.frontend.huggingface.plan import Plan, Sample, Subject
from rushlight.compiler.frontend.huggingface.tasks.registry import builds
from rushlight.compiler.frontend.huggingface.text_samples import (
    PASSAGE,
    QUESTION,
    fitting,
    run_eagerly,
    stored_tokens,
    tokenizer_of,
)
from rushlight.tasks.labels import Labels
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.answers import Answers
from rushlight.tasks.texts.classification import Classification
from rushlight.tasks.texts.entities import Entities


def _reads_text_as(subject: Subject, table: Mapping[str, Any]) -> bool:
    is_whole = subject.module is subject.model and not subject.folder.embeds
    return is_whole and TextRecipe.NAME in subject.assets and subject.is_saved_as(table)


@builds("text-classification", suits=lambda s: {TextRecipe.NAME, Labels.NAME} <= s.assets.keys())
def classification(subject: Subject) -> Plan:
    labels, recipe = Labels.find(subject.assets), TextRecipe.find(subject.assets)
    assert labels and recipe
    query = QUESTION if recipe.needs_pairs else None
    text = fitting(subject, PASSAGE, query)

    def by_pipeline() -> object:
        pipeline = subject.pipeline("text-classification", tokenizer=tokenizer_of(subject))
        return pipeline(text, top_k=None)

    def as_cross_encoder() -> object:
        tokens = stored_tokens(subject, text, query)
        return labels.top(run_eagerly(subject, tokens)["logits"][0].numpy())

    oracle = as_cross_encoder if recipe.needs_pairs else by_pipeline
    sample = Sample(text, oracle, {"query": query, "top_k": None})
    return Plan(Classification(labels.names, labels.scoring), samples=[sample])


@builds(
    "token-classification",
    suits=lambda s: _reads_text_as(s, classes.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES),
)
def entities(subject: Subject) -> Plan:
    config, tokenizer = subject.model.config, tokenizer_of(subject)
    task = Entities(
        [str(config.id2label.get(index, index)) for index in range(config.num_labels)],
        tokenizer.unk_token_id,
        bool(getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)),
    )
    text = fitting(subject, PASSAGE)

    def sample(strategy: str) -> Sample:
        options = {"aggregation_strategy": strategy, "ignore_labels": []}
        return Sample(
            text, lambda: subject.pipeline(task.name, tokenizer=tokenizer)(text, **options), options
        )

    return Plan(task, samples=[sample("none"), sample("average")])


@builds(
    "question-answering",
    suits=lambda s: _reads_text_as(s, classes.MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES),
)
def answers(subject: Subject) -> Plan:
    tokenizer = tokenizer_of(subject)
    task = Answers(tokenizer.cls_token_id, puts_question_first=tokenizer.padding_side == "right")
    passage = fitting(subject, PASSAGE, QUESTION)
    texts = (QUESTION, passage) if task.puts_question_first else (passage, QUESTION)
    tokens = tokenizer(*texts, return_offsets_mapping=True)
    offsets = tokens.pop("offset_mapping")

    def best_span() -> object:
        """transformers no longer has this pipeline, so every span is tried."""
        own = [n for n, x in enumerate(tokens.sequence_ids()) if x == task.puts_question_first]
        nowhere = [n for n, x in enumerate(tokens["input_ids"]) if x == task.no_answer_id]
        starts, ends, *_ = run_eagerly(subject, tokens).values()
        starts, ends = (x[0, own + nowhere].softmax(0)[: len(own)] for x in (starts, ends))
        scores = torch.outer(starts, ends).triu()
        first, last = divmod(int(scores.argmax()), len(own))
        start, end = offsets[own[first]][0], offsets[own[last]][1]
        return {
            "score": float(scores.max()),
            "start": start,
            "end": end,
            "answer": passage[start:end],
        }

    lengths = dict.fromkeys(("max_seq_len", "max_answer_len"), len(offsets))
    options = {"query": QUESTION, "align_to_words": False, **lengths}
    return Plan(task, samples=[Sample(passage, best_span, options)])
