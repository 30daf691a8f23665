"""Makes up calls within a method's signature."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from rushlight.compiler.lifting.samples import Sample, typical
from rushlight.format.dtypes import Array, DType
from rushlight.format.program import Method, TensorSpec
from rushlight.format.sizes import evaluate
from rushlight.reference.interpreter import Stack

_FEW_ELEMENTS, _MOST_ELEMENTS = 128, 1 << 26


class Numbers(NamedTuple):
    """What inputs are filled with."""

    integers: range
    are_tame: bool = False
    """Whether floats are probabilities, and square matrices positive definite."""

    def draw(self, dtype: DType, shape: Sequence[int], random: np.random.Generator) -> Array:
        if dtype.kind == "b":
            return np.asarray(random.random(shape) < 0.8)
        if dtype.kind in "iu":
            return np.asarray(
                random.integers(self.integers.start, self.integers.stop, shape, dtype)
            )
        if not self.are_tame:
            real, imaginary = random.standard_normal((2, *shape))
            return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)
        drawn = np.asarray(random.uniform(0.1, 0.9, shape))
        if len(shape) > 1 and shape[-1] == shape[-2]:
            drawn = ((drawn + drawn.mT) / shape[-1] + 2 * np.eye(shape[-1])) / 4
        return np.asarray(drawn, dtype)


LIKELY_NUMBERS = (
    *(Numbers(range(stop)) for stop in (100, 8, 2)),
    *(Numbers(integers, are_tame=True) for integers in (range(1, 3), range(1, 2), range(1))),
)
"""Most telling first. A signature does not say which integers are indices, or into what."""


def sizes_to_try(method: Method, samples: Sequence[Sample]) -> list[Sample]:
    """A typical one, the least, and a larger one that is still quick on NumPy. Then the others."""

    def elements(sample: Sample) -> int:
        return sum(prod(_shape(spec, sample)) for spec in method.signature.inputs)

    samples = [sample for sample in samples if elements(sample) <= _MOST_ELEMENTS]
    if not samples:
        return []
    limit = max(3 * elements(usual := typical(samples)), _FEW_ELEMENTS)
    quick = [sample for sample in samples if elements(sample) <= limit]
    larger = max(quick, key=elements)
    return [usual, samples[0], larger, *(x for x in quick[1:] if x not in (usual, larger))]


def draw_inputs(
    method: Method, sample: Sample, numbers: Numbers, random: np.random.Generator
) -> Stack:
    inputs: Stack = []
    for spec in method.signature.inputs:
        shape = _shape(spec, sample)
        if "mask" in spec.name and spec.dtype.kind in "iu":
            drawn = np.asarray(random.random(shape) < 0.8, spec.dtype)
        else:
            drawn = numbers.draw(spec.dtype, shape, random)
        inputs.append(drawn.item() if spec.is_scalar else drawn)
    return inputs


def _shape(spec: TensorSpec, sample: Sample) -> list[int]:
    return [evaluate(size, sample) for size in spec.shape]
