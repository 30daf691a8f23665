"""Holds tables to the tokenizer that they were made from, by running them in the core."""

import random
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from rushlight.compiler.tokenizer.tables import InexpressibleError
from rushlight.errors import FileError, InputError
from rushlight.tasks.binding.hosted import HostedText
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.text import CoreTokenizer
from rushlight.tasks.tokenizer import Tokens

# ruff: noqa: RUF001
CORPUS = (
    "A small light burns. It's 7:30, and we've 1234567 loaves; I'LL say they DON'T know!",
    "  Zoë's café, naïve ÅNGSTRÖM İstanbul ǅ ß ſ ﬁne ½ ① ｆｕｌｌ ™ “quoted” — wait… ",
    "Привет, мир! ΟΔΥΣΣΕΥΣ Σ. مرحبا بالعالم ٣٤ ﷺ שָׁלוֹם नमस्ते क्षत्रिय क़ สวัสดีน้ำ ትግርኛ",
    "東京は晴れ、ｶﾞｷﾞ カ\u3099 𠮷野家。 안녕하세요 \u1112\u1161\u11ab 豈",
    "def f(x_1):\n\tif x >= 0x1F and y != 'a':  # ok\r\n        return {**z}[-1] // 2.5e-3\n\n\n",
    "😀😀 👩\u200d👩\u200d👧 👍🏽 🇯🇵🇫🇷 ❤\ufe0f 1\ufe0f\u20e3 \U000e0067 \U0010fffd \U00050000",
    "\ufeffa\u00a0b\u2003\u2003c\u3000\u200bd\u2028\x85\x0b\x0c\x00\x1f\x7f\xad\ufffd \t \n ▁ Ġ ##",
    "Vie\u0323\u0302t e\u0302\u0323 \u0301\u0316 a\u0345\u0301\u0334 \u0600\u0661 \u0f73 \u212b",
    ">>fra<< <b>http://a.b/c?d=e&f</b> <0x41> a . b , do not ' n't $9.99 </w>",
    "a" * 300 + " " * 70 + "9" * 40 + "=-" * 90 + "\n" * 9,
    "",
    " ",
)
_MIXTURES = 40


def require_agreement(tables: Mapping[str, bytes], original: HostedText) -> None:
    ours, dice = CoreTokenizer(Session(tables)), random.Random(0)
    ids = range(original.tokenizer.count_names())

    def compare(what: str, question: str, *arguments: object) -> Any:
        try:
            answers = [_answer(getattr(x, question), arguments) for x in (ours, original)]
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # which cannot be imported
                raise
            return None  # The original has no answer, as when it strips the end of an empty text.
        if question == "encode" and original.tokenizer.numbering:  # which has no offsets
            answers = [x and [row[:1] for row in x] for x in answers]
        if answers[0] != answers[1]:
            raise InexpressibleError(f"they would give other {what} for {arguments[0]!r:.200}")
        return answers[0]

    runs = [dice.choices(ids, k=count) for count in (1, 1, 2, 3, 5, 8, 400)]
    for text in _texts(original, ids, dice):
        rows = compare("tokens", "encode", text)
        runs.append([row[0] for row in rows or ()])
    for number, run in enumerate(runs):
        compare("text", "decode", run, number % 2 == 1)
    for texts in ((">>fra<< a",), ("a", "the")):
        if _answer(partial(_framed, ours), texts) != _answer(original.tokenizer.encode, texts):
            raise InexpressibleError(f"they would put other tokens round {texts}")


def _framed(ours: CoreTokenizer, *texts: str) -> Tokens:
    framed = Tokens([], [])
    for token, kind in ours.layout(len(texts)):
        ids = [token] if token >= 0 else ours.encode(texts[-1 - token])[:, 0].tolist()
        framed.ids.extend(ids)
        framed.types.extend([kind] * len(ids))
    return framed


def _texts(original: HostedText, ids: range, dice: random.Random) -> Iterator[str]:
    yield from CORPUS
    added = [x.content for x in original.tokenizer.original.get_added_tokens_decoder().values()]
    added = sorted(added)[:: len(added) // 200 + 1]
    yield "".join(dice.choice(("a{}b", " {} ", "{}", "\n{}  x")).format(name) for name in added)
    yield original.decode(dice.choices(ids, k=1000), False)
    whole = "".join(CORPUS[:-3])
    for _ in range(_MIXTURES):
        starts = dice.choices(range(len(whole)), k=12)
        parts = [whole[start : start + dice.randint(1, 6)] for start in starts]
        parts += dice.sample(added, min(len(added), 2))
        yield "".join(dice.sample(parts, len(parts)))


def _answer(question: Any, arguments: tuple[object, ...]) -> Any:
    """None if it refuses."""
    try:
        answer = question(*arguments)
    except FileError as error:
        raise InexpressibleError(f"the core would not read them: {error}".rstrip(".")) from error
    except InputError:
        return None
    return answer.tolist() if isinstance(answer, np.ndarray) else answer
