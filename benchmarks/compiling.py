"""The time and the peak memory of compiling a language model, and the memory of generating.

python -m benchmarks.compiling [--folder FOLDER] [--quantize MODE] [MODEL...]

A model is a name on the hub, or "1.5B" for random bfloat16 weights in the shapes of Qwen2.5-1.5B,
which are written to the folder once. Each compile is a new process with default settings, and with
a build cache that holds nothing of the model.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "1.5B"
_LARGE_CONFIG = {
    "architectures": ["Qwen2ForCausalLM"],
    "dtype": "bfloat16",
    "vocab_size": 151936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": True,
}
_ELEMENTS_AT_ONCE = 1 << 24
_WARM_UP = "import torch, rushlight; rushlight.compile(torch.nn.ReLU().eval(), (torch.ones(4),))"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Resident, with mapped pages. A process starts from its parent's, so this one stays small."""


def write_random_checkpoint(folder: Path) -> None:
    """As transformers would initialise it, but a piece of a tensor at a time."""
    import torch
    import transformers

    config = transformers.Qwen2Config.from_dict(_LARGE_CONFIG)
    with torch.device("meta"):
        shapes = {n: x.shape for n, x in transformers.Qwen2ForCausalLM(config).named_parameters()}
    header, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * math.prod(shape)]
        header[name] = {"dtype": "BF16", "shape": list(shape), "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            mean, spread = ("norm" in name), config.initializer_range * (len(shape) > 1)
            for start in range(0, shape.numel(), _ELEMENTS_AT_ONCE):
                piece = torch.randn(min(_ELEMENTS_AT_ONCE, shape.numel() - start)) * spread + mean
                file.write(piece.bfloat16().view(torch.uint8).numpy().data)
    transformers.AutoTokenizer.from_pretrained(SMALL).save_pretrained(folder)
    config.save_pretrained(folder)


def cost_of(*arguments: object, cache: str) -> Cost:
    start, environment = time.perf_counter(), {**os.environ, "RUSHLIGHT_CACHE_DIR": cache}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)


def measure(model: str, folder: Path, quantize: str) -> None:
    import huggingface_hub

    import rushlight

    with tempfile.TemporaryDirectory() as cache:
        if model == LARGE and not (folder / "config.json").exists():
            cost_of("-m", __spec__.name, "--folder", folder, "--write", cache=cache)
        if model != LARGE:
            folder = Path(huggingface_hub.hf_hub_download(model, "config.json")).parent
        cost_of("-c", _WARM_UP, cache=cache)  # the C compiler builds its own parts on first use
        source, path = f"hf:{folder if model == LARGE else model}", Path(cache, "model.rush")
        options = "--quantize", quantize, "-o", path
        compiling = cost_of("-m", "rushlight", "compile", source, *options, cache=cache)
        prompt = "Tell me a story. " * 50, "--max-tokens", 64, "--temperature", 0
        generating = cost_of("-m", "rushlight", "generate", path, *prompt, cache=cache)
        sizes = [
            sum(each.stat().st_size for each in folder.glob("*.safetensors")),
            compiling.peak_bytes,
            path.stat().st_size,
            sum(state["bytes"] for state in rushlight.inspect(path)["states"]),
            generating.peak_bytes,
        ]
    cells = [f"{compiling.seconds:.0f} s", f"{compiling.cpu_seconds:.0f} s"]
    print(f"| {' | '.join([model, *cells, *(f'{size / 1e6:,.0f} MB' for size in sizes)])} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[SMALL, LARGE])
    parser.add_argument("--folder", type=Path, default=Path("build/random-1.5B"))
    parser.add_argument("--quantize", default="int4")
    parser.add_argument("--write", action="store_true", help="only write the random checkpoint")
    given = parser.parse_args()
    if given.write:
        write_random_checkpoint(given.folder)
    else:
        print("| Model | Compiling | CPU time | Checkpoint | Peak | File | Cache | Generating |")
        for each in given.models:
            measure(each, given.folder, given.quantize)
