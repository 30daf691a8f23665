"""Transcribes a WAV file with NumPy, tokenizers and Rushlight, and no PyTorch."""

import argparse
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import rushlight
from examples.whisper.audio import Floats, fill_window, read_wav

MOST_TOKENS = 448


def transcribe(model: rushlight.Model, tokenizer: Tokenizer, samples: Floats) -> list[int]:
    """Greedy decoding, from the start token up to and including the end token."""
    model.run("encode", fill_window(samples))
    tokens = [tokenizer.token_to_id("<|startoftranscript|>")]
    end = tokenizer.token_to_id("<|endoftext|>")
    while tokens[-1] != end and len(tokens) < MOST_TOKENS:
        tokens.append(model.run("decode", np.array(tokens[-1:], np.int64)).item())
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the file that export.py wrote")
    parser.add_argument("sound", type=Path, help="a WAV file of up to 30 seconds")
    options = parser.parse_args()
    try:
        model = rushlight.load(options.model)
        tokenizer = Tokenizer.from_buffer(options.model.with_suffix(".tokenizer.json").read_bytes())
        tokens = transcribe(model, tokenizer, read_wav(options.sound))
    except (rushlight.RushlightError, OSError, ValueError) as error:
        raise SystemExit(str(error)) from error
    print(tokenizer.decode(tokens).strip())


if __name__ == "__main__":
    main()
