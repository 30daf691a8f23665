"""Turns a file's tokenizer.json into tables that the core runs.

translation     the whole of it, by way of `steps` and `models`, as `tables`
probes          Unicode's data, learned from `tokenizers`; `character_maps` has SentencePiece's
regex           reads a pattern, for `automaton` to make a table of
writer, check   store the tables, and hold them to the original
"""

from collections.abc import Mapping

from rushlight.format.tokenizer import TABLES
from rushlight.tasks.binding.hosted import HostedText
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.refusals import NoTables
from rushlight.tasks.tokenizer import TOKENIZER, Numbering, TokenizerSettings


def with_tables(assets: Mapping[str, bytes]) -> dict[str, bytes]:
    """They take the original's place. If the tokenizer can have none, `NoTables` says why."""
    kept = {name: data for name, data in assets.items() if name != NoTables.NAME}
    if TOKENIZER not in assets or TABLES in assets:
        return kept
    original = HostedText(assets)
    tokenizer = original.tokenizer  # which reports a missing `tokenizers` before it is imported

    from rushlight.compiler.tokenizer import check, tables, translation, writer

    try:
        made = {TABLES: writer.to_bytes(translation.tables_of(tokenizer))}
        check.require_agreement(made, original)
    except tables.InexpressibleError as error:
        why = str(error)
    except (LookupError, TypeError, ValueError) as error:  # a later `tokenizers` may write anything
        why = f"its form is unknown ({error!r:.200})"
    else:
        replaced = _replaced(assets)
        return {name: data for name, data in kept.items() if name not in replaced} | made
    return kept | NoTables(f"The model's tokenizer has no tables, since {why}.").as_assets()


def _replaced(assets: Mapping[str, bytes]) -> tuple[str, ...]:
    """An older file's chat template still asks the original for its control tokens."""
    template = ChatTemplate.find(assets)
    is_needed = template and template.controls is None
    return () if is_needed else (TOKENIZER, TokenizerSettings.NAME, Numbering.NAME)
