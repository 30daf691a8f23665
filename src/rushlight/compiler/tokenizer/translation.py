"""A whole tokenizer as tables: its added tokens and names, round its steps and its model."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from rushlight.compiler.tokenizer import probes, steps
from rushlight.compiler.tokenizer.automaton import for_regex
from rushlight.compiler.tokenizer.models import flags, model_of
from rushlight.compiler.tokenizer.steps import Json
from rushlight.compiler.tokenizer.tables import InexpressibleError, Model, Ranges, Step, Tables
from rushlight.format.tokenizer import (
    BYTE_LETTERS,
    MOST_TOKENS,
    Action,
    Algorithm,
    Character,
    Setting,
    Showing,
    Trait,
)
from rushlight.tasks.tokenizer import Tokenizer


def tables_of(tokenizer: Tokenizer) -> Tables:
    whole = json.loads(tokenizer.original.to_str())
    model, added, numbering = model_of(whole["model"]), whole["added_tokens"], tokenizer.numbering
    named = {token["content"]: token["id"] for token in added}
    count = 1 + max([*model.vocabulary.values(), *named.values()], default=0)
    if count > MOST_TOKENS:
        raise InexpressibleError(f"it has more than {MOST_TOKENS} tokens")
    if numbering and (model.algorithm != Algorithm.UNIGRAM or model.byte_tokens):
        raise InexpressibleError("it numbers pieces that are not plainly a unigram model's")
    if len(trimmers := tokenizer.trimmers()) > 1:
        raise InexpressibleError("it trims its offsets twice")
    names, showings = _names(tokenizer, model, added, count)
    return Tables(
        settings=flags(
            (Setting.RENUMBERS, numbering),
            (Setting.TRIMS_OFFSETS, trimmers),
            (Setting.KEEPS_FIRST_SPACE, any(trimmers)),
        )
        | tokenizer.settings.flags(),
        names=names,
        showings=showings,
        traits=_traits(tokenizer, added, count),
        named=numbering.ids if numbering else named,
        unnamed=numbering.unknown if numbering else 0,
        characters=_characters(added),
        model=model,
        layouts=[tokenizer.layout(1), tokenizer.layout(2)],
        encoding=list(_encoding(tokenizer, whole)),
        decoding=list(steps.decoding(whole["decoder"])),
        spelling=list(steps.spelling(whole["decoder"])),
    )


def _names(
    tokenizer: Tokenizer, model: Model, added: list[Json], count: int
) -> tuple[list[str], list[Showing]]:
    if numbering := tokenizer.numbering:
        ids, special = range(len(numbering.output_names)), set(numbering.special)
        shown = [Showing.ON_REQUEST if token in special else Showing.ALWAYS for token in ids]
        return list(numbering.output_names), shown
    known = {token: name for name, token in model.vocabulary.items()}
    others = {*range(count)} - known.keys() | {token["id"] for token in added}
    known |= {token: tokenizer.original.id_to_token(token) for token in others}
    names = [known[token] for token in range(count)]
    showings = {token["content"]: Showing.ON_REQUEST for token in added if token["special"]}
    showings[None] = Showing.NEVER
    return [x or "" for x in names], [showings.get(x, Showing.ALWAYS) for x in names]


def _traits(tokenizer: Tokenizer, added: list[Json], count: int) -> list[int]:
    traits, controls = [0] * count, tokenizer.control_tokens()
    for token in added:
        traits[token["id"]] = (
            Trait.CONTROL * (token["content"] in controls)
            | Trait.NEVER_FOUND * (token["special"] and tokenizer.settings.splits_special_tokens)
            | Trait.SINGLE_WORD * token["single_word"]
            | Trait.STRIPS_LEFT * token["lstrip"]
            | Trait.STRIPS_RIGHT * token["rstrip"]
        )
    return traits


def _characters(added: list[Json]) -> Ranges:
    kinds: dict[int, int] = defaultdict(int)
    kinds[BYTE_LETTERS[ord(" ")]] = Character.TRIMMED
    for space in probes.spaces():
        kinds[ord(space)] = Character.SPACE | Character.TRIMMED
    if not any(token["single_word"] for token in added):
        return Ranges.of(kinds)
    return Ranges.of(kinds).adding(Character.IN_WORD, probes.edges_of_atom(probes.word_class()))


def _encoding(tokenizer: Tokenizer, whole: Json) -> Iterator[Step]:
    if reserved := tokenizer.settings.reserved:
        yield Step(Action.FORBID, tokens=dict.fromkeys(reserved, 0))
    if tokenizer.numbering and (ends := tokenizer.numbering.first_mark):
        mark = rf"\A{re.escape(ends[0])}[\s\S]*?{re.escape(ends[1])}"
        yield Step(Action.FIND_MARK, pattern=for_regex(mark))
    normalizer, added = tokenizer.original.normalizer, whole["added_tokens"]
    normalize = normalizer.normalize_str if normalizer is not None else str
    if raw := {x["content"]: x["id"] for x in added if not x["normalized"]}:
        yield Step(Action.FIND_ADDED, tokens=raw)
    yield from steps.normalizing(whole["normalizer"])
    if normal := {normalize(x["content"]): x["id"] for x in added if x["normalized"]}:
        yield Step(Action.FIND_ADDED, tokens=normal)
    yield from steps.splitting(whole["pre_tokenizer"])
