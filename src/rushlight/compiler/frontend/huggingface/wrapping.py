"""Finds the fixed text that a chat template puts round an embedder's or a reranker's texts."""

from collections.abc import Mapping
from contextlib import suppress

from rushlight.compiler.chat.slots import BLANKS, InexpressibleError, Slot, Slots
from rushlight.compiler.chat.tracing import Tracer
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.text import TextRecipe, Wrapping, Wrappings


def wrapping_assets(recipe: TextRecipe, template: ChatTemplate) -> Mapping[str, bytes]:
    """A template that does more with its texts is left to Jinja."""
    tracer = Tracer(template)
    alone, paired = (_wrapping(recipe, tracer, count, template) for count in (1, 2))
    return Wrappings(alone, paired).as_assets() if alone or paired else {}


def _wrapping(
    recipe: TextRecipe, tracer: Tracer, count: int, template: ChatTemplate
) -> Wrapping | None:
    slots, parts = Slots(), []
    messages = recipe.messages([slots.spell(Slot("text", n)) for n in range(count)])
    with suppress(InexpressibleError):
        parts = tracer.trace(messages, recipe.template_variables, slots)
    pieces, found = [""], []
    for part in parts:
        if isinstance(part, Slot):
            found.append(part)
            pieces.append("")
        else:
            pieces[-1] += part
    for edge in frozenset[str](), frozenset(BLANKS):
        if found == [Slot("text", n, edge, edge) for n in range(count)]:
            rules = slots.rules.values()
            reserved = {*template.control_tokens, *(x for rule in rules for x in rule.reserved)}
            needs_text = any(rule.needs_text for rule in rules)
            return Wrapping(
                pieces=pieces, trims=bool(edge), reserved=sorted(reserved), needs_text=needs_text
            )
    return None
