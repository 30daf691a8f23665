"""A pattern's table finds what Oniguruma's backtracking finds."""

import random

import pytest
import tokenizers
from tokenizers import Regex, decoders, models

from rushlight.compiler.tokenizer import translation, writer
from rushlight.compiler.tokenizer.automaton import for_regex
from rushlight.compiler.tokenizer.tables import InexpressibleError
from rushlight.format.tokenizer import TABLES
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.text import CoreTokenizer
from rushlight.tasks.tokenizer import Tokenizer
from tests.tokenizer.support import assets_of

_ATOMS = ("a", "b", " ", r"\n", ".", "[ab]", "[^a]", r"\s", r"\S", "(?i:a)", "é")
_LOOKS = (r"\A", r"\z", "^", "$", r"\b", r"\B", r"(?!\S)", "(?=a|$)", "(?<=b)", "(?<![ab])")
_COUNTS = ("", "", "", "?", "*", "+", "??", "*?", "+?", "{2}", "{1,3}", "{2,}", "{,2}", "{1,2}?")


def replacing(pattern):
    original = tokenizers.Tokenizer(models.BPE())
    original.decoder = decoders.Replace(Regex(pattern), "_")
    tables = writer.to_bytes(translation.tables_of(Tokenizer(assets_of(original))))
    return CoreTokenizer(Session({TABLES: tables})), original.decoder


def random_pattern(dice, depth=2):
    def part():
        if depth and dice.random() < 0.3:
            return f"(?:{random_pattern(dice, depth - 1)}){dice.choice(_COUNTS)}"
        if dice.random() < 0.2:
            return dice.choice(_LOOKS)
        return dice.choice(_ATOMS) + dice.choice((*_COUNTS, "++", "?+"))

    def series():
        return "".join(dice.sample([dice.choice(_ATOMS), part(), part()], 3))

    return "|".join(series() for _ in range(dice.randint(1, 2)))


def test_random_patterns():
    dice = random.Random(0)
    for _ in range(60):
        ours, theirs = replacing(pattern := random_pattern(dice, 1))
        for text in ("".join(dice.choices("aaabb  \nAé", k=40)) for _ in range(10)):
            assert ours.join(text) == theirs.decode([text]), (pattern, text)


@pytest.mark.parametrize(
    "pattern",
    [r" ?[^(\s|[.,!?…])]+", r"'(?i:[sdmt]|ll)", r"(?<=\p{L})Σ(?!\p{L})", r"[\x{50001}-\x{50002}]"],
)
def test_classes_are_oniguruma_s_own(pattern):
    ours, theirs = replacing(pattern)
    text = "ΟΣ ΣΑ (a|b)… it'S I'Ll '\u017f \U00050000\U00050001\U00050002\U00050003"
    assert text != ours.join(text) == theirs.decode([text])


def test_a_search_that_fails_late_is_not_repeated_from_each_place():
    """The core refuses a text whose work grows faster than its length."""
    ours, _ = replacing(r" +\z")
    assert ours.join(" " * 100_000 + "a ") == " " * 100_000 + "a_"


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"\d{1,3}(?=(?:\d{3})*\b)", "by more than one character"),
        (r"(a)\1", "has '.*1'"),
        ("a*", "may match an empty text"),
        ("(?:a?)+b", "repeats what may be empty"),
        ("(?i:ss)", "one character may stand for several"),
        ("(?>a+)b", r"has '\(\?>'"),
    ],
)
def test_what_a_table_cannot_do_is_named(pattern, cause):
    with pytest.raises(InexpressibleError, match=cause):
        for_regex(pattern)
