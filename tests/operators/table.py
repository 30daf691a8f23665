"""The one table of operator cases, and seeded inputs for its rows."""

import math
from dataclasses import dataclass

import torch

FLOATS = (torch.float32, torch.float64, torch.float16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)

CASES = []

_generator = torch.Generator()


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    function: object
    inputs: tuple
    """The tensors that it is exported on, and first called with."""
    resized: tuple = ()
    """The inputs of a second call. Each dimension in which they differ is dynamic."""
    refused: tuple = ()
    """Pairs of further inputs and a pattern for the ExecutionError that they must raise."""
    reference_only: bool = False


def case(*inputs, variant="", **options):
    """Adds a row for the function. It may be applied many times, as different variants."""

    def add(function):
        name = f"{function.__name__}-{variant}" if variant else function.__name__
        CASES.append(Case(name.replace("torch.", ""), function, inputs, **options))
        _generator.manual_seed(len(name))
        return function

    return add


def for_dtypes(dtypes, make_inputs, **options):
    """Adds a row for each dtype, on the inputs made for it."""

    def add(function):
        for dtype in dtypes:
            case(*make_inputs(dtype), variant=str(dtype), **options)(function)
        return function

    return add


def values(*shape, dtype=torch.float32):
    """Of both signs where the dtype has them, and with ties unless it is floating-point."""
    if dtype.is_floating_point:
        return torch.randn(shape, generator=_generator, dtype=torch.float64).to(dtype)
    if dtype == torch.bool:
        return indices(2, *shape).bool()
    return (indices(19, *shape) - (9 if dtype.is_signed else 0)).to(dtype)


def nonzero(*shape, dtype):
    drawn = values(*shape, dtype=dtype)
    return torch.where(drawn == 0, 3, drawn)


def indices(bound, *shape):
    return torch.randint(bound, shape, generator=_generator)


def awkward(dtype=torch.float32):
    """37 values, a prime count above every vector width, with those that formulas get wrong."""
    edges = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, 1e-4, 30, -30]
    return torch.cat([torch.tensor(edges, dtype=dtype), values(23, dtype=dtype) * 2])
