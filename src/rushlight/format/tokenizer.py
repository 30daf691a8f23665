"""The numbers in a tokenizer's tables, which docs/tokenizers.md describes."""

from enum import IntEnum, IntFlag, auto

TABLES = "tokenizer.tables"
VERSION = 1

MOST_STEPS = 64
MOST_TOKENS = 1 << 24
MOST_KEY_BYTES = 4096
MOST_STATES = 1 << 13
DIRECT_CODES = 256
"""Each of the first characters is a range of its own, so that it needs no search."""

_PRINTED_BYTES = (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100))
_OTHER_BYTES = sorted({*range(256)} - {*_PRINTED_BYTES})
BYTE_LETTERS = {x: x for x in _PRINTED_BYTES} | {x: n for n, x in enumerate(_OTHER_BYTES, 256)}
"""The code of the character that stands for each byte, in a byte-level vocabulary."""


class Action(IntEnum):
    """What a step does to each piece of a text."""

    FORBID = 0
    FIND_MARK = auto()
    FIND_ADDED = auto()
    SPLIT = auto()
    REPLACE = auto()
    SURROUND = auto()
    PREPEND = auto()
    MAP = auto()
    SPELL_BYTES = auto()
    READ_BYTES = auto()
    READ_BYTE_TOKENS = auto()
    FUSE = auto()


class Option(IntFlag):
    """Of a step."""

    NOT_FIRST = auto()
    NOT_LATER = auto()
    NOT_LAST = auto()
    NOT_EARLIER = auto()
    # A split goes through matches and the gaps between them.
    JOINS_GAP_TO_MATCH = auto()
    JOINS_MATCH_TO_GAP = auto()
    JOINS_MATCHES = auto()
    DROPS_MATCHES = auto()
    DROPS_GAPS = auto()
    UNLESS_PRESENT = auto()
    ONLY_AT_ORIGIN = auto()


class Algorithm(IntEnum):
    """How a word becomes tokens."""

    BPE = 0
    UNIGRAM = auto()
    WORD_PIECE = auto()
    WORD_LEVEL = auto()


class Setting(IntFlag):
    HAS_PREFIX = auto()
    HAS_SUFFIX = auto()
    FUSES_UNKNOWN = auto()
    NEEDS_UNKNOWN = auto()
    PREFERS_WHOLE_WORDS = auto()
    RENUMBERS = auto()
    TRIMS_OFFSETS = auto()
    KEEPS_FIRST_SPACE = auto()
    SHOWS_SPECIAL = auto()
    CLEANS_SPACES = auto()


class Trait(IntFlag):
    """Of a token that a text may become."""

    CONTROL = auto()
    NEVER_FOUND = auto()
    SINGLE_WORD = auto()
    STRIPS_LEFT = auto()
    STRIPS_RIGHT = auto()


class Showing(IntEnum):
    """Whether a token is decoded."""

    ALWAYS = 0
    ON_REQUEST = auto()
    NEVER = auto()


class Character(IntFlag):
    """What added tokens and offsets ask of a character."""

    SPACE = auto()
    IN_WORD = auto()
    TRIMMED = auto()


ENUMS = Action, Option, Algorithm, Setting, Trait, Showing, Character
