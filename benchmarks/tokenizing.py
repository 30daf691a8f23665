"""Tokenising 1 MB and 10 MB in the core, beside `tokenizers` on 1 MB. Arguments choose rows."""

import random
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import ascii_lowercase

import tokenizers

from rushlight.compiler.tokenizer import with_tables
from rushlight.compiler.tokenizer.check import CORPUS
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.text import CoreTokenizer
from rushlight.tasks.tokenizer import TOKENIZER

MEGABYTE = 1_000_000
MODELS = {
    "BPE": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "WordPiece": "sentence-transformers/all-MiniLM-L6-v2",
    "Unigram": "google-t5/t5-small",
}
_DOCS = Path(__file__).resolve().parent.parent / "docs"
TEXTS = {
    "prose": "".join(path.read_text() for path in sorted(_DOCS.glob("*.md"))),
    "many scripts": "".join(CORPUS[1:4]),
    "one word": "".join(random.Random(0).choices(ascii_lowercase, k=MEGABYTE)),
    "spaces": " ",
    "digits": "1234567890",
    "marks": "\N{COMBINING ACUTE ACCENT}\N{COMBINING DOT BELOW}",
}


def repeated(text: str, size: int) -> str:
    data = text.encode()
    return (data * (size // len(data) + 1))[:size].decode(errors="ignore")


def milliseconds(call: Callable[[], object], repeats: int) -> float:
    """The mean, since one long call cannot pick a quiet moment either."""
    start = time.process_time()
    for _ in range(repeats):
        call()
    return 1000 * (time.process_time() - start) / repeats


def main() -> None:
    print("| Model | Text | `tokenizers`, 1 MB | Core, 1 MB | Core, 10 MB | Growth |")
    for kind, name in MODELS.items():
        original = tokenizers.Tokenizer.from_pretrained(name)
        original.no_padding()
        original.no_truncation()
        ours = CoreTokenizer(Session(with_tables({TOKENIZER: original.to_str().encode()})))
        for title, text in TEXTS.items():
            if not all(word in (kind, title) for word in sys.argv[1:]):
                continue
            short, long = repeated(text, MEGABYTE), repeated(text, 10 * MEGABYTE)
            start = time.process_time()
            theirs = original.encode(short, add_special_tokens=False)
            peer = 1000 * (time.process_time() - start)
            assert ours.encode(short)[:, 0].tolist() == theirs.ids
            small = milliseconds(partial(ours.encode, short.encode()), 4)
            large = milliseconds(partial(ours.encode, long.encode()), 1)
            times = " | ".join(f"{x:.0f}" for x in (peer, small, large))
            print(f"| {kind} | {title} | {times} | {large / small:.1f} |")


if __name__ == "__main__":
    main()
