"""python -m benchmarks.schemas FILE: what a schema adds to the time that a token takes.

The model's logits are replaced by random ones, so that only the loop round it is timed.
"""

import sys
import time
from collections.abc import Mapping
from unittest.mock import patch

import numpy as np

import rushlight

_TEXT = {"type": "string"}
_FIELDS = {
    "name": _TEXT | {"maxLength": 20},
    "age": {"type": "integer"},
    "pet": {"enum": ["a", "b"]},
}
SCHEMAS: dict[str, Mapping[str, object]] = {
    "A record": {"type": "object", "properties": _FIELDS, "required": list(_FIELDS)},
    "Free text": _TEXT | {"minLength": 1000},
    "A pattern that most words fit": _TEXT | {"pattern": "^[a-zA-Z ]+$", "minLength": 1000},
}


def milliseconds(model: rushlight.Model, schema: Mapping[str, object] | None, top_k: int) -> float:
    """For each token, without reading the schema."""
    seconds, count = 0.0, 0
    for seed in range(10):
        reply = rushlight.generate(
            model,
            [1],
            schema=schema,
            max_tokens=40,
            temperature=1,
            top_k=top_k,
            seed=seed,
            speculate=False,
        )
        start = time.process_time()
        list(reply)
        seconds, count = seconds + time.process_time() - start, count + len(reply.tokens)
    return 1000 * seconds / count


def main(path: str) -> None:
    model, draws = rushlight.load(path), np.random.default_rng(0)
    shape = model.run("decode", np.array([1]), 0).shape
    logits = draws.normal(size=(64, *shape)).astype(np.float32)

    def run(*_: object) -> object:
        model.engine.revision += 1  # or the loop would think that another had used the cache
        return logits[draws.integers(len(logits))]

    print("| Schema | `top_k=50` (ms) | `top_k=0` (ms) |\n|---|---:|---:|")
    with patch.object(model, "run", run):
        for name, schema in {"None": None, **SCHEMAS}.items():
            times = (f"{milliseconds(model, schema, top_k):.2f}" for top_k in (50, 0))
            print(f"| {name} | {' | '.join(times)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
