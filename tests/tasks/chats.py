"""Chat templates that do the kinds of things that published ones do."""

from rushlight.compiler.chat.table import derive_table
from rushlight.compiler.chat.tracing import Tracer
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.own_text import MessageGuard

# Whether a reply shows each.
CONTROLS = {"<s>": False, "<end>": False, "<user>": True, "<mull>": True, "</mull>": True}


def each(text):
    """A template that writes this of each message `m`."""
    turn = "<{{ m.role }}>" + text + "<end>"
    return (
        "{% for m in messages %}" + turn + "{% endfor %}{{ '<assistant>' * add_generation_prompt }}"
    )


_SPLIT = """{% set has_lead = messages[0].role == 'system' %}
{% set lead = messages[0].content if has_lead else '' %}
{% set messages = messages[1:] if has_lead else messages %}"""
_IN_TURN = """{% for m in messages %}{% if m.role != loop.cycle('user', 'assistant') %}
{{ raise_exception('Take turns.') }}{% endif %}{% endfor %}"""

EXPRESSIBLE = {
    "default": "{{ bos_token }}{{ 'Be kind.' if messages[0].role != 'system' }}"
    + each("{{ m.content }}"),
    "dated": _SPLIT
    + "{{ strftime_now('%d %b %Y, %B (%m)') ~ lead | trim }}"
    + each("{{ m.content.strip() }}"),
    "folded": _SPLIT
    + _IN_TURN
    + each("{{ ((lead + ': ' if lead and loop.first else '') + m.content) | trim }}"),
    "folded last": _SPLIT + _IN_TURN + each("{{ lead if loop.last }}{{ m.content }}"),
    "mulling": each("""{% if m.role == 'assistant' and '</mull>' in m.content %}
{{ m.content.split('</mull>')[-1].lstrip('\\n') }}{% else %}{{ m.content }}{% endif %}"""),
    "switched": each(
        "{{ 'Hush. ' if '/' + 'quiet' in m.content }}{{ m.content | replace('~', '-') }}"
    ),
    "counting": each("{{ '!' if loop.index == 40 }}{{ m.content }}"),
}


def guard_of(source):
    template = ChatTemplate(source, {"bos_token": "<s>"}, controls=CONTROLS)
    return template, MessageGuard(template)


def table_of(name, only_in_turn=False):
    template, guard = guard_of(EXPRESSIBLE[name])
    return derive_table(Tracer(template), guard, only_in_turn)
