"""What sentence-transformers saves around a model: how text goes in, and what comes out."""

from collections.abc import Mapping
from dataclasses import replace
from types import UnionType
from typing import Any

from transformers import PreTrainedTokenizerBase

from rushlight.compiler.frontend.huggingface import tables
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.sentence_modules import module_kind, pooling_assets
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.compiler.frontend.huggingface.tokenizing import (
    SENTENCES,
    chat_template,
    tokenizer_assets,
)
from rushlight.compiler.frontend.huggingface.wrapping import wrapping_assets
from rushlight.errors import InputError
from rushlight.tasks.text import TextRecipe
from rushlight.tasks.texts.base import tokenize

_SETTINGS_FILES = [
    f"sentence_{family}_config.json"
    for family in "bert roberta distilbert camembert albert xlm-roberta xlnet".split()
]
# By the kind of model: its task, the output that is read, and the name under which that goes on.
_ROUTES = {
    "SentenceTransformer": ("feature-extraction", "last_hidden_state", "token_embeddings"),
    "CrossEncoder": ("sequence-classification", "logits", "scores"),
}
_TYPES: dict[str, type | UnionType] = {
    "prompts": dict | None,
    "modality_config": dict,
    "processing_kwargs": dict | None,
    "truncate_dim": int | None,
    "max_seq_length": int | None,
}
_SIGNS_OF_PARTS = ("content[0]", "message.content[", ".type", "'type'", '"type"')


class SentenceFolder:
    """A checkpoint that sentence-transformers did not save has none of these settings."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, config = checkpoint, checkpoint.config
        self._entries = checkpoint.read_json("modules.json", list)
        self.has_modules = self._entries is not None
        self._general = self._first_of([tables.SENTENCE_MODEL.file])
        self._settings = self._first_of(_SETTINGS_FILES)
        self._processing = self._settings.get("processing_kwargs") or {}
        # Earlier releases kept a CrossEncoder's activation in config.json.
        marks = getattr(config, "sentence_transformers", None) or {}
        self._kind = self._general.get("model_type", "SentenceTransformer")
        self.activation: str | None = (
            self._general.get("activation_fn")
            or marks.get("activation_fn")
            or getattr(config, "sbert_ce_default_activation_function", None)
        )
        is_classifier = "ForSequenceClassification" in str(config.architectures)
        if is_classifier and not self.has_modules and (marks or self.activation):
            self._kind = "CrossEncoder"
        self._task = self._settings.get("transformer_task", "feature-extraction")
        self.scores_pairs = self._kind == "CrossEncoder"
        self.embeds = self.has_modules and self._task == "feature-extraction"

    def review(self, modality: str) -> None:
        """Refuses all but a model's `forward` on this modality, with modules that are known."""
        if not self.has_modules:
            return
        settings = self._settings
        for table, saved in (tables.SENTENCE_MODEL, self._general), (tables.TRANSFORMER, settings):
            table.review(saved)
            for key in saved.keys() & _TYPES:
                if not isinstance(saved[key], _TYPES[key]):
                    table.refuse(key, saved[key])
        tables.PROCESSING.review(self._processing)
        if self._kind not in _ROUTES:
            tables.SENTENCE_MODEL.refuse("model_type", self._kind)
        task, output, passed_on = _ROUTES[self._kind]
        if self._task != task:
            tables.TRANSFORMER.refuse("transformer_task", self._task)
        if settings.get("module_output_name", passed_on) != passed_on:
            tables.TRANSFORMER.refuse("module_output_name", settings["module_output_name"])
        wanted = {"method": "forward", "method_output_name": output}
        routes = settings.get("modality_config", {"text": wanted})
        is_templated = "message" in routes
        route = {**routes.get("message" if is_templated else modality, {})}
        route.pop("format", None)
        if route != wanted or (is_templated and modality != "text"):
            tables.TRANSFORMER.refuse("modality_config", routes)
        kinds = [module_kind(entry) for entry in self._entries]
        rest = kinds[2:] if kinds[1:2] == ["Pooling"] else None
        is_known = rest is not None and set(rest) <= tables.MODULES.keys() - {"Pooling"}
        is_followed = is_known if self.embeds else len(kinds) == 1
        if not is_followed or kinds[0] != "Transformer" or self._has_another_model():
            raise UnfollowedError(
                f"Rushlight does not follow this model's modules.json ({', '.join(kinds)})."
            )

    def pooling_assets(self, prompt_length: int = 0) -> dict[str, bytes]:
        width = self._general.get("truncate_dim")
        return pooling_assets(self._checkpoint, self._entries[1:], prompt_length, width)

    def text_assets(
        self, recipe: TextRecipe, tokenizer: PreTrainedTokenizerBase
    ) -> dict[str, bytes]:
        """The tokenizer, and the recipe as these settings change it, with template and pooling."""
        stored = tokenizer_assets(self._checkpoint, tokenizer)
        self.review("text")
        call, variables = self._tokenizer_call()
        recipe = replace(
            recipe,
            max_length=call.get("max_length")
            or self._settings.get("max_seq_length")
            or recipe.max_length,
            lowercase=bool(self._settings.get("do_lower_case")),
            needs_pairs=self.scores_pairs,
            prompt=self._prompt(),
        )
        assets = self._templated(recipe, variables, tokenizer, stored)
        skipped = 0 if assets else _prompt_length(recipe, tokenizer, stored)
        pooling = self.pooling_assets(skipped) if self.embeds else {}
        return stored | (assets or recipe.as_assets()) | pooling

    def _first_of(self, files: list[str]) -> dict[str, Any]:
        saved = map(self._checkpoint.read_json, files if self.has_modules else ())
        return next(filter(None, saved), {})

    def _has_another_model(self) -> bool:
        """In a folder of its own, whereas the one at the top is compiled."""
        path = self._entries[0].get("path") or "."
        return path != "." and self._checkpoint.find(f"{path}/config.json") is not None

    def _prompt(self) -> str:
        name, prompts = self._general.get("default_prompt_name"), self._general.get("prompts") or {}
        if name not in (None, "query", "document", *prompts):
            tables.SENTENCE_MODEL.refuse("default_prompt_name", name)
        return str(prompts.get(name) or "")

    def _tokenizer_call(self) -> tuple[dict[str, int], dict[str, object]]:
        """The arguments of the tokenizer, and those of the template."""
        call = {**self._processing.get("text", {}), **self._processing.get("common", {})}
        variables: dict[str, object] = {}
        if "message" in self._settings.get("modality_config", ()):
            for key, value in self._processing.get("chat_template", {}).items():
                (call if key in tables.TOKENIZER_CALL.keys else variables)[key] = value
        tables.TOKENIZER_CALL.review(call)
        tables.TEMPLATE_CALL.review(variables, also_applied=variables)
        return call, variables

    def _templated(
        self,
        recipe: TextRecipe,
        variables: dict[str, object],
        tokenizer: PreTrainedTokenizerBase,
        stored: Mapping[str, bytes],
    ) -> dict[str, bytes]:
        """The recipe and the template, or nothing if texts do not go through one."""
        route = self._settings.get("modality_config", {}).get("message")
        is_optional = not self.has_modules and self.scores_pairs and tokenizer.chat_template
        if route is None and not is_optional:
            return {}
        template = chat_template(tokenizer)
        has_parts = any(sign in template.source for sign in _SIGNS_OF_PARTS)
        form = (route or {}).get("format", "structured" if has_parts else "flat")
        recipe = replace(
            recipe,
            message_format=form,
            keeps_template_end=bool(variables.pop("restore_suffix", True)),
            template_variables=variables,
        )
        assets = recipe.as_assets() | template.as_assets()
        if _reads_its_texts(recipe, {**stored, **assets}):
            return {**assets, **wrapping_assets(recipe, template)}
        if is_optional:
            return {}
        raise UnfollowedError("The model's chat template refuses or leaves out its texts.")


def _reads_its_texts(recipe: TextRecipe, assets: Mapping[str, bytes]) -> bool:
    uncut = {**assets, **replace(recipe, max_length=None).as_assets()}
    queries = SENTENCES[:2] if recipe.needs_pairs else (None,)
    try:
        rows = [row.tobytes() for query in queries for row in tokenize(uncut, SENTENCES[:2], query)]
    except InputError:
        return False
    return len(set(rows)) == len(rows)


def _prompt_length(
    recipe: TextRecipe, tokenizer: PreTrainedTokenizerBase, stored: Mapping[str, bytes]
) -> int:
    """With the special tokens before it, and not one after it."""
    if not recipe.prompt:
        return 0
    alone = replace(recipe, needs_pairs=False)
    ids = tokenize({**stored, **alone.as_assets()}, [""], None)[0][:, 0].tolist()
    return len(ids) - (ids[-1] in tokenizer.all_special_ids)
