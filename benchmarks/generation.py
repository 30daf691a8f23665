"""Llama-style models on both tiers and on llama.cpp: prefill, decoding and perplexity.

    python -m benchmarks.generation [--models NAME...] [--modes int4 int8] [--no-peer] [--text FILE]

The first run compiles the models, and keeps their files in build/benchmarks.
"""

import argparse
import hashlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

import rushlight
from benchmarks.bandwidth import Bandwidth
from benchmarks.engines import BUILD, load_portable
from benchmarks.timing import PAUSE_SECONDS, seconds_of

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]
MODES = ["int4", "int8"]
CONTEXTS, DECODED = [128, 2048], 16
WINDOWS, WINDOW = 6, 256


class Engine(NamedTuple):
    feed: Callable[[list[int], int], Any]
    """From tokens and their position, to the logits after them."""
    weight_bytes: int
    """Those that each token reads."""
    position_bytes: float
    """Of the cache."""


@cache
def compiled(source: str, mode: str | None, context: int | None = None) -> Path:
    """It is kept until the compiler changes."""
    package = Path(rushlight.__file__).parent
    digest = hashlib.sha256(f"{source} {context}".encode())
    for part in ("compiler", "format", "sdk", "core/include"):
        for file in sorted((package / part).rglob("*.*")):
            if file.suffix in (".py", ".c", ".h"):
                digest.update(file.read_bytes())
    stem = f"{Path(source).name}-{mode or 'fp32'}"
    path = BUILD / f"{stem}-{digest.hexdigest()[:12]}.rush"
    if not path.exists():
        for stale in BUILD.glob(f"{stem}-*.rush"):
            stale.unlink()
        rushlight.compile(f"hf:{source}", quantize=mode, context=context).save(path)
    return path


def _feed(model: rushlight.Model, ids: list[int], position: int) -> Any:
    return model.run("prefill" if len(ids) > 1 else "decode", np.array(ids), position)


def _ours(model: rushlight.Model, is_tied: bool, context: int) -> Engine:
    """An embedding is read whole only if it is also the output layer."""
    weights = (x for x in model.program.weights if is_tied or "embed_tokens" not in x.name)
    state = sum(math.prod(x.shape) * x.dtype.itemsize for x in model.program.states)
    return Engine(partial(_feed, model), sum(x.stored.nbytes for x in weights), state / context)


def engines_for(source: str, mode: str, options: argparse.Namespace) -> dict[str, Engine]:
    context, threads = max(*options.contexts, WINDOW) + DECODED, options.threads
    path = compiled(source, mode, context)
    is_tied = transformers.AutoConfig.from_pretrained(source).tie_word_embeddings
    native = rushlight.load(path, threads=threads, allow_native=True, strict=True)
    engines = {
        f"Rushlight `{mode}`": _ours(native, is_tied, context),
        "`portable`": _ours(load_portable(path, threads), is_tied, context),
    }
    if options.has_peer:
        from benchmarks import llama

        peer = llama.Model(source, llama.FORMATS[mode], BUILD)
        for name, flash in (("", False), (", flash attention", True)):
            feed = peer.open(context, threads, flash)
            engines[f"llama.cpp {peer.form}{name}"] = Engine(feed, *peer.bytes_read())
    return engines


def compare_speed(
    engines: dict[str, Engine], tokens: list[int], rounds: int, bandwidth: Bandwidth
) -> None:
    """Decodes the last few of the tokens after the others. A long prefill is timed only once."""
    context, order = len(tokens) - DECODED, list(engines)
    prefills, decodes = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    rates = []
    for number in range(rounds):
        rates.append(bandwidth.measure())
        for name in order:
            time.sleep(PAUSE_SECONDS)
            feed = engines[name].feed
            if number * context < rounds * CONTEXTS[0]:
                prefills[name].append(seconds_of(feed, tokens[:context], 0))
            decodes[name] += [seconds_of(feed, [tokens[n]], n) for n in range(context, len(tokens))]
        order = order[1:] + order[:1]
    limits = np.median(rates, 0)
    for name, engine in engines.items():
        prefill, decode = statistics.median(prefills[name]), statistics.median(decodes[name])
        read = engine.weight_bytes + engine.position_bytes * (context + DECODED / 2)
        cells = [name, str(context), f"{context / prefill:.0f}", f"{1 / decode:.1f}"]
        cells += [
            f"{read / 1e6:.0f}",
            *(f"{read / decode / x:.0%} of {x / 1e9:.1f}" for x in limits),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def windows_of(tokens: list[int]) -> list[list[int]]:
    """They are spread evenly through the text. Each has a token more, to be predicted."""
    starts = np.linspace(0, len(tokens) - WINDOW - 1, WINDOWS + 2, dtype=int)[1:-1]
    return [tokens[start : start + WINDOW + 1] for start in starts]


def perplexity(logits_of: Callable[[list[int]], torch.Tensor], windows: list[list[int]]) -> float:
    cross_entropy = torch.nn.functional.cross_entropy
    losses = [cross_entropy(logits_of(x[:-1]), torch.tensor(x[1:])).item() for x in windows]
    return math.exp(statistics.mean(losses))


def _decoded(engine: Engine, tokens: list[int]) -> torch.Tensor:
    return torch.from_numpy(np.stack([engine.feed([x], n).copy() for n, x in enumerate(tokens)]))


@torch.no_grad()
def _eager_perplexity(source: str, windows: list[list[int]]) -> float:
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    return perplexity(lambda tokens: model(torch.tensor([tokens])).logits[0], windows)


def report(source: str, text: str, options: argparse.Namespace, bandwidth: Bandwidth) -> None:
    tokens = transformers.AutoTokenizer.from_pretrained(source)(text, verbose=False)["input_ids"]
    if len(tokens) <= max(*options.contexts, WINDOW) + DECODED:
        raise SystemExit(f"The text has {len(tokens)} tokens, too few for the longest context.")
    windows = windows_of(tokens)
    print(f"\n{source}: float32 has a perplexity of {_eager_perplexity(source, windows):.2f}")
    for mode in options.modes:
        engines = engines_for(source, mode, options)
        print(
            "| Engine | Context | Prefill (tokens/s) | Decode (tokens/s) | Read (MB a token) "
            "| Of one stream (GB/s) | Of four streams |"
        )
        for context in options.contexts:
            compare_speed(engines, tokens[: context + DECODED], options.rounds, bandwidth)
        for name in list(engines)[::2]:  # each is followed by the same weights, run another way
            score = perplexity(partial(_decoded, engines[name]), windows)
            print(f"{name}: perplexity {score:.2f}", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.generation", description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="names on the Hub, or folders")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES[:1])
    parser.add_argument("--contexts", nargs="+", type=int, default=CONTEXTS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-peer", dest="has_peer", action="store_false", help="skip llama.cpp")
    parser.add_argument("--text", type=Path, help="by default, Python's language reference")
    options = parser.parse_args()
    if min(options.rounds, options.threads, *options.contexts) < 1:
        parser.error("--rounds, --threads and --contexts must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    BUILD.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(options.threads)
    transformers.logging.disable_progress_bar()
    if options.has_peer:
        from benchmarks import llama

        print(llama.describe_build())
    text = options.text.read_text() if options.text else " ".join(topics.values())
    bandwidth = Bandwidth(options.threads)
    for source in options.models:
        report(source, " ".join(text.split()), options, bandwidth)


if __name__ == "__main__":
    main()
