"""Stores a tokenizer and its chat template, as far as they agree with the originals."""

import inspect
from contextlib import suppress
from dataclasses import replace

from jinja2 import Environment
from transformers import AddedToken, PreTrainedTokenizerBase

from rushlight.compiler.frontend.huggingface import tables
from rushlight.compiler.frontend.huggingface.checkpoint import Checkpoint
from rushlight.compiler.frontend.huggingface.sentence_pieces import (
    HARD_SENTENCES,
    canonical_assets,
    rebuilt_assets,
)
from rushlight.compiler.frontend.huggingface.settings import UnfollowedError
from rushlight.errors import FileError, InputError
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.tokenizer import TOKENIZER, Tokenizer, TokenizerSettings

SENTENCES = (
    "A small light burns.",
    "Zoë's café opens at 7:30, and the bread is still warm!",
    "  東京 naïve\tUPPER case\n",
)
_CONVERSATIONS = (("user",), ("system", "user"), ("user", "assistant", "user"))
_CLEANS_BPE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"


def tokenizer_assets(
    checkpoint: Checkpoint, tokenizer: PreTrainedTokenizerBase
) -> dict[str, bytes]:
    unlike = UnfollowedError(
        f"The tokenizers package alone does not reproduce {type(tokenizer).__name__}."
    )
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend:
        assets = {TOKENIZER: backend.to_str().encode()}
    else:
        saved = checkpoint.texts.find(TOKENIZER)
        assets = canonical_assets(tokenizer, saved) or rebuilt_assets(tokenizer)
    if not assets:
        raise unlike
    _review(checkpoint, tokenizer)
    # Releases that have this switch leave the spaces of BPE alone without it.
    is_bpe = backend and type(backend.model).__name__ == "BPE"
    may_clean = not is_bpe or getattr(tokenizer, _CLEANS_BPE, True)
    settings = TokenizerSettings(
        splits_special_tokens=bool(tokenizer.split_special_tokens),
        shows_special_tokens=_shows_special_tokens(tokenizer),
        cleans_spaces=bool(tokenizer.clean_up_tokenization_spaces and may_clean),
        controls=[x.content for x in _control_tokens(tokenizer) if not x.special],
    )
    ours = Tokenizer(assets | settings.as_assets())

    def agrees(*texts: str) -> bool:
        try:
            return bool(ours.encode(*texts).ids == tokenizer(*texts)["input_ids"])
        except Exception:  # some take only words with their boxes, or tables
            return False

    def spells_alike(text: str) -> bool:
        tokens = tokenizer(text_target=text)["input_ids"]
        return bool(ours.spell(tokens) == tokenizer.decode(tokens, skip_special_tokens=True))

    if not all(map(agrees, SENTENCES)):
        raise unlike
    if not (backend or all(agrees(x) and spells_alike(x) for x in (*SENTENCES, *HARD_SENTENCES))):
        raise unlike
    named = (value for key, value in tokenizer.init_kwargs.items() if key.endswith("_token"))
    markers = {*tokenizer.all_special_tokens, *(name for name in named if isinstance(name, str))}
    reserved = sorted(marker for marker in markers if marker and not agrees(f"a {marker} b"))
    return assets | replace(settings, reserved=reserved).as_assets()


def _review(checkpoint: Checkpoint, tokenizer: PreTrainedTokenizerBase) -> None:
    arguments = {
        name
        for base in type(tokenizer).__mro__
        for name in inspect.signature(vars(base).get("__init__", lambda: None)).parameters
    }
    for file in (tables.TOKENIZER_CONFIG.file, "special_tokens_map.json"):
        saved = checkpoint.texts.read_json(file) or {}
        special_tokens = {key for key in saved if key.endswith("_token")}
        replace(tables.TOKENIZER_CONFIG, file=file).review(saved, arguments | special_tokens)
    tables.TOKENIZER_FILE.review(checkpoint.texts.read_json(TOKENIZER) or {})


def _shows_special_tokens(tokenizer: PreTrainedTokenizerBase) -> bool:
    return bool(getattr(tokenizer, "response_template", None))


def _default_source(tokenizer: PreTrainedTokenizerBase) -> object:
    source = tokenizer.chat_template
    return source.get("default") if isinstance(source, dict) else source


def _control_tokens(tokenizer: PreTrainedTokenizerBase) -> list[AddedToken]:
    """The special ones, and added ones that the settings name or the chat template writes."""
    written = []
    if isinstance(source := _default_source(tokenizer), str):
        with suppress(Exception):  # a template may be invalid, and its expressions raise anything
            lexemes = Environment().lexer.tokenize(source)
            written += [each.value for each in lexemes if each.type in ("data", "string")]
        for roles in _CONVERSATIONS:  # it may put a token together, as from a role
            with suppress(FileError, InputError):
                messages = [{"role": role, "content": "?"} for role in roles]
                written.append(ChatTemplate(source, _special_tokens(tokenizer)).ask(messages))
    named, text = getattr(tokenizer, "chat_control_tokens", None) or (), "\0".join(written)
    return [
        token
        for token in tokenizer.added_tokens_decoder.values()
        if token.special
        or token.content in named
        or (token.content.strip() and token.content in text)
    ]


def _special_tokens(tokenizer: PreTrainedTokenizerBase) -> dict[str, str]:
    return {name: str(token) for name, token in tokenizer.special_tokens_map.items()}


def chat_template(tokenizer: PreTrainedTokenizerBase) -> ChatTemplate:
    if not isinstance(source := _default_source(tokenizer), str):
        raise UnfollowedError("The model has no chat template that is the default.")
    shows_all = _shows_special_tokens(tokenizer)
    controls = {x.content: shows_all or not x.special for x in _control_tokens(tokenizer)}
    defused = sorted(controls) if getattr(tokenizer, "sanitize_control_tokens", False) else []
    template = ChatTemplate(source, _special_tokens(tokenizer), defused, controls)
    for roles in _CONVERSATIONS:
        turns = zip(roles, SENTENCES, strict=False)
        if not _renders_alike(template, tokenizer, [{"role": r, "content": s} for r, s in turns]):
            raise UnfollowedError(
                "Rushlight does not render this model's chat template as transformers does."
            )
    return template


def _renders_alike(
    template: ChatTemplate, tokenizer: PreTrainedTokenizerBase, messages: list[dict[str, str]]
) -> bool:
    """Both may refuse the conversation."""
    ours, theirs, variables = None, None, {"add_generation_prompt": True}
    try:
        with suppress(InputError):
            ours = template.render(messages, variables)
    except FileError as error:
        raise UnfollowedError(
            f"The model's chat template is invalid or unsafe ({error.__cause__})."
        ) from error
    with suppress(Exception):  # a template's expressions can raise anything
        theirs = tokenizer.apply_chat_template(messages, tokenize=False, **variables)
    return ours == theirs
