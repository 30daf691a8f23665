"""The model of a tokenizer.json, which turns a word into tokens."""

from collections.abc import Mapping

from rushlight.compiler.tokenizer.steps import Json
from rushlight.compiler.tokenizer.tables import InexpressibleError, Model
from rushlight.format.tokenizer import Algorithm, Setting

_UNKNOWN_PENALTY = 10.0


def model_of(own: Json) -> Model:
    match own["type"]:
        case "BPE":
            return _bpe(own)
        case "Unigram":
            return _unigram(own)
        case "WordPiece":
            vocabulary = own["vocab"]
            return Model(
                Algorithm.WORD_PIECE,
                vocabulary,
                vocabulary.get(own["unk_token"]),
                longest_word=min(own["max_input_chars_per_word"], 2**31 - 1),
                parts=[{}, _without_affixes(vocabulary, own["continuing_subword_prefix"], "")],
            )
        case "WordLevel":
            unknown = own["vocab"].get(own["unk_token"])
            return Model(Algorithm.WORD_LEVEL, own["vocab"], unknown, Setting.PREFERS_WHOLE_WORDS)
    raise InexpressibleError(f"its model is {own['type']}")


def flags(*settings: tuple[Setting, object]) -> Setting:
    return Setting(sum(flag for flag, is_set in settings if is_set))


def _bpe(own: Json) -> Model:
    vocabulary, unknown = own["vocab"], own["unk_token"]
    prefix, suffix = own["continuing_subword_prefix"] or "", own["end_of_word_suffix"] or ""
    if own["dropout"]:
        raise InexpressibleError("it drops merges at random")
    if own["byte_fallback"] and (prefix or suffix):
        raise InexpressibleError("it falls back on bytes, and its tokens have affixes")
    settings = flags(
        (Setting.HAS_PREFIX, prefix),
        (Setting.HAS_SUFFIX, suffix),
        (Setting.FUSES_UNKNOWN, own["fuse_unk"]),
        (Setting.PREFERS_WHOLE_WORDS, own["ignore_merges"]),
    )
    if unknown is not None and unknown not in vocabulary:
        # The original then fails at an unknown character, where with no such name it drops it.
        settings |= Setting.NEEDS_UNKNOWN

    def letters(before: str, after: str) -> dict[str, int]:
        length = len(before + after) + 1
        short = {name: token for name, token in vocabulary.items() if len(name) == length}
        return _without_affixes(short, before, after)

    places = ("", ""), (prefix, ""), ("", suffix), (prefix, suffix)
    return Model(
        Algorithm.BPE,
        vocabulary,
        vocabulary.get(unknown),
        settings,
        parts=[letters(*x) if n & settings == n else {} for n, x in enumerate(places)],
        byte_tokens=_byte_tokens(own, vocabulary),
        merges=[
            (vocabulary[left], vocabulary[right], vocabulary[left + right[len(prefix) :]])
            for left, right in own["merges"]
        ],
    )


def _unigram(own: Json) -> Model:
    vocabulary = {name: token for token, (name, _) in enumerate(own["vocab"])}
    scores = [score for _, score in own["vocab"]]
    return Model(
        Algorithm.UNIGRAM,
        vocabulary,
        own["unk_id"],
        byte_tokens=_byte_tokens(own, vocabulary),
        scores=[*scores, min(scores, default=0.0) - _UNKNOWN_PENALTY],
    )


def _byte_tokens(own: Json, vocabulary: Mapping[str, int]) -> list[int | None]:
    return [vocabulary.get(f"<0x{byte:02X}>") for byte in range(256) if own["byte_fallback"]]


def _without_affixes(vocabulary: Mapping[str, int], prefix: str, suffix: str) -> dict[str, int]:
    return {
        name[len(prefix) : len(name) - len(suffix)]: token
        for name, token in vocabulary.items()
        if name.startswith(prefix) and name.endswith(suffix)
    }
