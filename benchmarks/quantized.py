"""int8 beside ONNX Runtime's: how close each stays to fp32, and how fast it is.

python -m benchmarks.quantized PHOTOGRAPHS
"""

import argparse
import copy
import random
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime import InferenceSession, disable_telemetry_events, quantization
from PIL import Image

import rushlight
from benchmarks import models
from benchmarks.engines import BUILD, OnnxRuntime, load_portable
from benchmarks.timing import median_milliseconds
from rushlight.format.dtypes import Array

CALIBRATION_CROPS, TESTED_CROPS = 32, 200
WORDS = "light cat run the seven Paris beautiful no quantum tallow".split()


def compiled(source: Any, **options: Any) -> Path:
    rushlight.compile(source, **options).save(path := BUILD / f"{options['quantize']}.rush")
    return path


def compare_speed(name: str, path: Path, peer: OnnxRuntime) -> None:
    for threads in (1, 2):
        model = rushlight.load(path, threads=threads, strict=True)
        runners = {
            "Rushlight": partial(model, **peer.arrays),
            "portable": partial(load_portable(path, threads), **peer.arrays),
            "ONNX Runtime": peer.runner(threads),
        }
        times = median_milliseconds(runners, rounds=5)
        print(name, f"on {threads}:", ", ".join(f"{e} {ms:.1f} ms" for e, ms in times.items()))


def minilm() -> None:
    workload = models.minilm()
    path, peer = compiled(workload.dynamic_source, quantize="int8"), OnnxRuntime("minilm", workload)
    target = BUILD / "minilm-int8.onnx"
    quantization.quantize_dynamic(_without_shapes(peer.path), target, per_channel=True)
    peer.path = target
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.MINILM)
    model = rushlight.load(path)

    def cosine(text: str) -> float:
        tokens = tokenizer(text, return_tensors="pt")
        with torch.no_grad():
            exact = workload.module(**tokens).last_hidden_state.mean(1)
        rounded = model(**{k: v.numpy() for k, v in tokens.items()})["last_hidden_state"].mean(1)
        return torch.cosine_similarity(exact, torch.tensor(rounded)).item()

    for kind, texts in (("sentences", models.PARAGRAPH.split(". ")), ("words", WORDS)):
        print(f"minilm: the lowest cosine on {kind} is {min(map(cosine, texts)):.4f}")
    compare_speed("minilm", path, peer)


def _without_shapes(path: Path) -> Any:
    """The quantiser's own inference disagrees with the shapes that the exporter recorded."""
    import onnx

    model = onnx.load(path)
    del model.graph.value_info[:]
    return model


def crops(folder: Path, count: int, seed: int) -> list[Array]:
    processor = transformers.AutoImageProcessor.from_pretrained(models.RESNET, backend="pil")
    images = [Image.open(path).convert("RGB") for path in sorted(folder.iterdir())]
    draw, made = random.Random(seed), []
    for number in range(count):
        image = images[number % len(images)]
        side = int(min(image.size) * draw.uniform(0.5, 1))
        left, top = (draw.randint(0, size - side) for size in image.size)
        crop = image.crop((left, top, left + side, top + side))
        made.append(processor(crop, return_tensors="np")["pixel_values"])
    return made


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: list[Array]) -> None:
        self._samples = copy.copy(samples)

    def get_next(self) -> dict[str, Array] | None:
        return {"pixel_values": self._samples.pop()} if self._samples else None


def resnet(folder: Path) -> None:
    workload, samples = models.resnet(), crops(folder, CALIBRATION_CROPS, seed=0)
    path = compiled(workload.export(), quantize="int8-static", calibration=samples)
    peer, target = OnnxRuntime("resnet-50", workload), BUILD / "resnet-int8.onnx"
    exact = InferenceSession(peer.path)
    # Without VNNI, its products saturate unless the weights' range is reduced.
    settings = {
        "per_channel": True,
        "reduce_range": True,
        "activation_type": quantization.QuantType.QUInt8,
    }
    quantization.quantize_static(_without_shapes(peer.path), target, _Reader(samples), **settings)
    peer.path, ours, theirs = target, rushlight.load(path), InferenceSession(target)
    agreed = np.zeros(2)
    for crop in crops(folder, TESTED_CROPS, seed=1):
        top, peers = (s.run(None, {"pixel_values": crop})[0].argmax() for s in (exact, theirs))
        agreed += ours(pixel_values=crop)["logits"].argmax() == top, peers == top
    print(
        "resnet-50 agrees with fp32: Rushlight {:.1%}, ONNX Runtime {:.1%}".format(
            *agreed / TESTED_CROPS
        )
    )
    compare_speed("resnet-50", path, peer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    photographs = parser.parse_args().photographs
    disable_telemetry_events()
    minilm()
    resnet(photographs)
