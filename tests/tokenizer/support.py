"""Tokenizers in the styles of real ones, hard texts, and the core beside `tokenizers`."""

import json
from functools import cache

import tokenizers
from tokenizers import AddedToken, Regex, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

from rushlight.compiler.tokenizer import with_tables
from rushlight.compiler.tokenizer.check import CORPUS
from rushlight.format.tokenizer import TABLES
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.text import CoreTokenizer
from rushlight.tasks.refusals import NoTables
from rushlight.tasks.tokenizer import TOKENIZER

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
PATTERNS = {
    "llama3": [rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}{_REST}"],  # LFM2's too
    "qwen": [rf"{_CONTRACTIONS}|{_LEAD}\p{{L}}+|\p{{N}}{_REST}"],
    "tekken": [rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|\p{{N}}{_REST}"],
    "phi4": [
        rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?"
        rf"|\p{{N}}{{1,3}}{_REST}"
    ],
    "deepseek": [
        r"\p{N}{1,3}",
        "[一-龥\u3040-\u309f\u30a0-\u30ff]+",
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+",
    ],
}
SPECIALS = ["<unk>", "<s>", "</s>"]
_BEHAVIOURS = "removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_BLOCKS = (
    (0, 0x80), (0x80, 0x250), (0x300, 0x370), (0x370, 0x700), (0x900, 0xE80), (0xF00, 0x1200),
    (0x1E00, 0x2200), (0x3000, 0x3400), (0xAC00, 0xAC40), (0xF900, 0x10000), (0x1F000, 0x1FB00),
    (0, 0xD800), (0xE000, 0x110000),
)  # fmt: skip
_WHOLE = "".join(CORPUS[:-3])


def random_text(dice, names=(), parts=12):
    def part():
        start = dice.randrange(len(_WHOLE))
        return dice.choice(
            (
                _WHOLE[start : start + dice.randint(1, 9)],
                _WHOLE[start] * dice.choice((1, 1, 2, 3, 7)),
                chr(dice.randrange(*dice.choice(_BLOCKS))),
                dice.choice(" \n") * dice.randrange(4),
                dice.choice([*names, "\u0301", "\u200d", "\u094d"]),
            )
        )

    return "".join(part() for _ in range(dice.randint(0, parts)))


def trained(model, trainer, **parts):
    made = tokenizers.Tokenizer(model)
    for name, part in parts.items():
        setattr(made, name, part)
    made.train_from_iterator(CORPUS[::2] * 2 + CORPUS[-3:], trainer)
    return made


def merges(alphabet=(), size=900, **settings):
    return trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=SPECIALS,
        initial_alphabet=list(alphabet),
        show_progress=False,
        **settings,
    )


def with_byte_tokens(made):
    whole = json.loads(made.to_str())
    vocabulary = whole["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary += [[name, 0.0] for name in _BYTES]
    else:
        vocabulary |= {name: token for token, name in enumerate(_BYTES, len(vocabulary))}
    whole["model"]["byte_fallback"] = True
    return tokenizers.Tokenizer.from_str(json.dumps(whole))


def framing():
    return processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A </s>:1 $B:1", special_tokens=[("<s>", 1), ("</s>", 2)]
    )


def _byte_level(name):
    splits = [splitters.Split(Regex(pattern), "isolated") for pattern in PATTERNS[name]]
    letters = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    made = trained(
        models.BPE(ignore_merges=name != "qwen"),
        merges(letters.alphabet()),
        normalizer=normalizers.Sequence([normalizers.NFC()] * (name == "qwen")),
        pre_tokenizer=splitters.Sequence([*splits, letters]),
        post_processor=processors.Sequence([processors.ByteLevel(), framing()]),
        decoder=decoders.ByteLevel(),
    )
    made.add_tokens([AddedToken("<think>", normalized=False)])
    return made


def _sentence_piece(name):
    spaces = normalizers.Replace(" ", "▁")
    spelling = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    parts = {
        "llama2": {"normalizer": normalizers.Sequence([normalizers.Prepend("▁"), spaces])},
        "mistral": {"pre_tokenizer": splitters.Metaspace(prepend_scheme="first", split=False)},
        "gemma": {
            "normalizer": spaces,
            "pre_tokenizer": splitters.Split(" ", "merged_with_previous"),
        },
    }[name]
    made = trained(
        models.BPE(unk_token="<unk>", fuse_unk=True),
        merges(max_token_length=8),
        post_processor=framing(),
        decoder=decoders.Sequence(spelling + [decoders.Strip(" ", 1)] * (name != "gemma")),
        **parts,
    )
    made = with_byte_tokens(made)
    made.add_tokens([AddedToken("\n\n", normalized=False)] * (name == "gemma"))
    made.add_special_tokens([AddedToken("<|end|>", rstrip=True, normalized=False)])
    return made


def _clip(_):
    words = r"<s>|</s>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
    spaces, letters = normalizers.Replace(Regex(r"\s+"), " "), splitters.ByteLevel(False)
    return trained(
        models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"),
        merges(letters.alphabet(), end_of_word_suffix="</w>"),
        normalizer=normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Lowercase()]),
        pre_tokenizer=splitters.Sequence([splitters.Split(Regex(words), "removed", True), letters]),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1), False, False),
        decoder=decoders.ByteLevel(),
    )


def _bert(_):
    return trained(
        models.WordPiece(unk_token="<unk>"),
        trainers.WordPieceTrainer(vocab_size=600, special_tokens=SPECIALS, show_progress=False),
        normalizer=normalizers.BertNormalizer(),
        pre_tokenizer=splitters.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        decoder=decoders.WordPiece(),
    )


def _t5(_):
    return trained(
        models.Unigram(),
        trainers.UnigramTrainer(special_tokens=SPECIALS, unk_token="<unk>", show_progress=False),
        normalizer=normalizers.Sequence([normalizers.Nmt(), normalizers.NFKC()]),
        pre_tokenizer=splitters.Metaspace(),
        decoder=decoders.Metaspace(),
    )


STYLES = {
    **dict.fromkeys(PATTERNS, _byte_level),
    **dict.fromkeys(("llama2", "mistral", "gemma"), _sentence_piece),
    "clip": _clip,
    "bert": _bert,
    "t5": _t5,
}


@cache
def styled(name):
    return STYLES[name](name)


def random_tokenizer(dice, size=800):
    def truths(count):
        return [dice.random() < 0.5 for _ in range(count)]

    def some(choices):
        return dice.sample(choices, dice.randint(0, 3))

    plain = "NFC NFD NFKC NFKD Lowercase StripAccents Nmt ByteLevel".split()
    normalizing = [
        *(getattr(normalizers, name)() for name in dice.sample(plain, 4)),
        normalizers.BertNormalizer(*truths(4)),
        normalizers.Strip(*truths(2)),
        normalizers.Prepend("▁"),
        normalizers.Replace(Regex(r" {2,}|\d\z"), dice.choice(("", " ", "<>"))),
    ]
    scheme = dice.choice(("always", "first", "never"))
    splitting = [
        splitters.ByteLevel(add_prefix_space=truths(1)[0], use_regex=truths(1)[0]),
        splitters.Metaspace(prepend_scheme=scheme, split=truths(1)[0]),
        splitters.Split(Regex(r"\s|\p{Lu}+"), dice.choice(_BEHAVIOURS), *truths(1)),
        splitters.Punctuation(dice.choice(_BEHAVIOURS)),
        splitters.Digits(*truths(1)),
        splitters.CharDelimiterSplit("a"),
        dice.choice(
            (splitters.Whitespace, splitters.WhitespaceSplit, splitters.BertPreTokenizer)
        )(),
    ]
    decoding = [
        decoders.ByteLevel(),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Metaspace(prepend_scheme=scheme),
        decoders.WordPiece(cleanup=truths(1)[0]),
        decoders.Replace(Regex(r"\A\s+|e"), "_"),
        decoders.Strip(" ", 2),
    ]
    affixes = dice.choice(({}, {}, {"continuing_subword_prefix": "##", "end_of_word_suffix": "_"}))
    fuses, prefers_whole, has_unknown, has_bytes = truths(4)
    unknown = {"unk_token": "<unk>"}
    usual = {"special_tokens": SPECIALS, "show_progress": False, "vocab_size": size}
    bpe = models.BPE(
        fuse_unk=fuses, ignore_merges=prefers_whole, **affixes, **unknown if has_unknown else {}
    )
    model, trainer = dice.choice(
        [
            *[(bpe, merges(size=size, max_token_length=9, **affixes))] * 2,
            (models.Unigram(), trainers.UnigramTrainer(**unknown, **usual)),
            (
                models.WordPiece(**unknown, max_input_chars_per_word=20),
                trainers.WordPieceTrainer(**usual),
            ),
            (models.WordLevel(**unknown), trainers.WordLevelTrainer(**usual)),
        ]
    )
    made = trained(
        model,
        trainer,
        normalizer=normalizers.Sequence(some(normalizing)),
        pre_tokenizer=splitters.Sequence(some(splitting)),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1), *truths(2)),
    )
    if has_bytes and not affixes and isinstance(model, models.BPE | models.Unigram):
        made = with_byte_tokens(made)
    if steps := some(decoding):
        made.decoder = decoders.Sequence(steps)
    traits = "single_word", "lstrip", "rstrip", "normalized", "special"
    names = "<a>", "<a>b", "É", "the", "a b"
    made.add_tokens([AddedToken(x, **dict(zip(traits, truths(5), strict=True))) for x in names])
    return made


def assets_of(original, *settings):
    return {TOKENIZER: original.to_str().encode()} | {
        name: data for each in settings for name, data in each.as_assets().items()
    }


def tables_of(original, *settings):
    made = with_tables(assets_of(original, *settings))
    assert TABLES in made, NoTables.find(made)
    return {TABLES: made[TABLES]}


def by_tables(original, *settings):
    return CoreTokenizer(Session(tables_of(original, *settings)))


def by_host(original, *settings):
    return CoreTokenizer(Session(assets_of(original, *settings)))


def assert_encodes_alike(ours, original, text):
    data, theirs = text.encode(), original.encode(text, add_special_tokens=False)
    found = [
        (token, word, (len(data[:start].decode()), len(data[:stop].decode())))
        for token, word, start, stop, _ in ours.encode(text).tolist()
    ]
    assert found == list(zip(theirs.ids, theirs.word_ids, theirs.offsets, strict=True)), ascii(text)
    return theirs.ids


def assert_alike(ours, original, dice, count):
    names = sorted(x.content for x in original.get_added_tokens_decoder().values())[:20]
    for _ in range(count):
        tokens = assert_encodes_alike(ours, original, random_text(dice, names))
        for run in (tokens, dice.choices(range(original.get_vocab_size() + 2), k=6)):
            shows = dice.random() < 0.5
            if any(original.id_to_token(token) not in (None, *names) for token in run):
                assert ours.decode(run, shows) == original.decode(run, not shows), run
