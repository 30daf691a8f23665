"""A Llama-style model on both tiers and on llama.cpp: decoding, prefill, and memory bandwidth.

    python -m benchmarks.generation [--no-peer] [--modes int4] [--text FILE]

With a text it also measures perplexity.
"""

import argparse
import hashlib
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

import rushlight
from benchmarks.engines import BUILD, load_portable
from benchmarks.timing import PAUSE_SECONDS, relative_error

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODES = ["int4", "int8"]
PROMPT, DECODED = list(range(100, 228)), list(range(10, 74))
WINDOWS, WINDOW = 8, 256


class Engine(NamedTuple):
    path: Path
    feed: Callable[[list[int], int], Any]
    """From tokens and their position, to the logits after them."""


@cache
def compiled(source: str, mode: str | None) -> Path:
    """It takes a minute, so it is kept until the compiler changes."""
    package, digest = Path(rushlight.__file__).parent, hashlib.sha256(source.encode())
    for part in ("compiler", "format", "sdk", "core/include"):
        for file in sorted((package / part).rglob("*.*")):
            if file.suffix in (".py", ".c", ".h"):
                digest.update(file.read_bytes())
    stem = f"{Path(source).name}-{mode or 'fp32'}"
    path = BUILD / f"{stem}-{digest.hexdigest()[:12]}.rush"
    if not path.exists():
        for stale in BUILD.glob(f"{stem}-*.rush"):
            stale.unlink()
        rushlight.compile(f"hf:{source}", quantize=mode).save(path)
    return path


def _feed(model: rushlight.Model, ids: list[int], position: int) -> Any:
    return model.run("prefill" if len(ids) > 1 else "decode", np.array(ids), position)


def native(path: Path, threads: int) -> Engine:
    model = rushlight.load(path, threads=threads, allow_native=True, strict=True)
    return Engine(path, partial(_feed, model))


def engines_for(source: str, mode: str, threads: int, has_peer: bool) -> dict[str, Engine]:
    """The first is the one that the others' times are divided by."""
    path = compiled(source, mode)
    engines = {
        f"Rushlight {mode}": native(path, threads),
        f"portable {mode}": Engine(path, partial(_feed, load_portable(path, threads))),
    }
    if has_peer:
        from benchmarks import llama

        form = llama.FORMATS[mode]
        file = BUILD / f"{Path(source).name}-{form}.gguf"
        engines[f"llama.cpp {form}"] = Engine(file, llama.open_model(source, form, file, threads))
    return engines


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def compare_speed(engines: dict[str, Engine], threads: int, rounds: int) -> None:
    torch.set_num_threads(threads)
    memory, order = torch.ones(1 << 27), list(engines)
    logits = {name: np.array(engine.feed(PROMPT, 0)).ravel() for name, engine in engines.items()}
    prefills, decodes, reads = defaultdict(list), defaultdict(list), []
    for _ in range(rounds):
        reads.append(memory.nbytes / _seconds(memory.sum))
        for name in order:
            time.sleep(PAUSE_SECONDS)
            feed = engines[name].feed
            prefills[name].append(_seconds(feed, PROMPT, 0))
            decodes[name] += [_seconds(feed, [x], n) for n, x in enumerate(DECODED, len(PROMPT))]
        order = order[1:] + order[:1]
    first = next(iter(engines))
    for name, (path, _) in engines.items():
        prefill, decode = statistics.median(prefills[name]), statistics.median(decodes[name])
        size = path.stat().st_size
        cells = [
            name,
            str(threads),
            f"{size / 1e6:.0f}",
            f"{len(PROMPT) / prefill:.0f}",
            f"{1 / decode:.1f}",
            f"{prefill / statistics.median(prefills[first]):.2f}",
            f"{decode / statistics.median(decodes[first]):.2f}",
            f"{size / decode / max(reads):.0%} of {max(reads) / 1e9:.1f} GB/s",
            f"{relative_error([logits[name]], [logits[first]]):.0e}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def perplexity(engine: Engine, tokens: list[int]) -> float:
    """Over windows spread evenly through the text, each from an empty cache."""
    losses = []
    for start in np.linspace(0, len(tokens), WINDOWS + 2, dtype=int)[1:-1]:
        for position, token in enumerate(tokens[start : start + WINDOW]):
            logits = torch.tensor(engine.feed([token], position))
            losses.append(-logits.log_softmax(0)[tokens[start + position + 1]].item())
    return float(np.exp(np.mean(losses)))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.generation", description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a name on the Hub, or a folder")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-peer", dest="has_peer", action="store_false", help="skip llama.cpp")
    parser.add_argument("--text", type=Path)
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    source, has_peer = options.model, options.has_peer
    BUILD.mkdir(parents=True, exist_ok=True)
    if has_peer:
        from benchmarks import llama

        print(llama.describe_build())
    print(
        "| Engine | Threads | File (MB) | Prefill (tokens/s) | Decode (tokens/s) "
        "| Prefill time / native | Decode time / native | Bandwidth | Logits differ by |"
    )
    for mode in options.modes:
        for threads in options.threads:
            compare_speed(engines_for(source, mode, threads, has_peer), threads, options.rounds)
    if options.text:
        torch.set_num_threads(1)
        text, threads = " ".join(options.text.read_text().split()), max(options.threads)
        tokens = transformers.AutoTokenizer.from_pretrained(source)(text)["input_ids"]
        engines = {"Rushlight fp32": native(compiled(source, None), threads)}
        for mode in options.modes:
            engines |= engines_for(source, mode, threads, has_peer)
        for name, engine in engines.items():
            print(f"{name}: perplexity {perplexity(engine, tokens):.2f}")


if __name__ == "__main__":
    main()
