"""Fuzzes a tokenizer's tables and the text that they are given, as core.py fuzzes files."""

import random
import struct
from dataclasses import replace

from rushlight.compiler.tokenizer import character_maps, translation, writer
from rushlight.compiler.tokenizer.automaton import for_regex
from rushlight.compiler.tokenizer.check import CORPUS
from rushlight.compiler.tokenizer.tables import Step
from rushlight.format.tokenizer import Action, Setting
from rushlight.tasks.tokenizer import Tokenizer
from tests.core.building import ADDRESSES, link, sanitized_core, sanitized_tasks
from tests.core.sources import tokenizer_fuzzer_source
from tests.fuzzing import core
from tests.needs import ROOT
from tests.tokenizer import support

_TRIAL = struct.Struct("<4B6H240s")  # as in c/tokenizers.c
_LETTERS = set("".join(CORPUS))


def build(folder):
    own = ADDRESSES.compile(tokenizer_fuzzer_source())
    objects = *sanitized_core().values(), sanitized_tasks(), own
    return link(folder / "tokenizer-fuzzer", objects, *ADDRESSES.flags, "-fsanitize=fuzzer")


def _small(step):
    """Without the data of characters that the texts lack, which most mutations would hit."""

    def kept(texts):
        return {old: new for old, new in texts.items() if _LETTERS.issuperset(old)}

    return replace(step, replacements=kept(step.replacements), compositions=kept(step.compositions))


def _rare_steps():
    clusters = for_regex(character_maps.cluster_pattern())
    return [
        Step(Action.FORBID, tokens={"0x41": 0}),
        Step(Action.FIND_MARK, pattern=for_regex(r"\A.+? ")),
        Step(Action.MAP, pattern=clusters, replacements={"e\u0302": "ê", "\u200b": "", "½": "1/2"}),
    ]


def write_seeds(folder, count=40):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(count):
        original = support.random_tokenizer(dice := random.Random(seed), size=300)
        tables = translation.tables_of(Tokenizer(support.assets_of(original)))
        tables = replace(tables, encoding=list(map(_small, tables.encoding)))
        if seed % 8 == 0:
            steps, settings = _rare_steps() + tables.encoding, tables.settings | Setting.RENUMBERS
            tables = replace(tables, encoding=steps, settings=settings)
        text = support.random_text(dice, ["<s>", "<a>b", "the"], 40).encode()[:239]
        ids = dice.choices(range(original.get_vocab_size()), k=6)
        trial = _TRIAL.pack(len(text), seed, 10, 50, *ids, text)
        (folder / f"seed-{seed}").write_bytes(trial + writer.to_bytes(tables))


def fuzz(fuzzer, *arguments, **options):
    limits = "-timeout=20", "-malloc_limit_mb=256", f"-artifact_prefix={core.FOUND}/tokenizer-"
    return core.fuzz(fuzzer, *limits, *arguments, **options)


def start(seconds):
    """It goes on from the corpus that earlier runs have left."""
    write_seeds(corpus := ROOT / "build/fuzzing/tokenizers")
    return fuzz(build(corpus.parent), corpus, f"-max_total_time={seconds}").returncode
