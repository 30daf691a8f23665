"""The transform's kernel, on lengths that between them take every path through it."""

from functools import cache

import numpy as np
import pytest
import torch
from torch.export import Dim

from rushlight import ExecutionError
from rushlight.compiler.steps.function import StepFunction
from tests.harness import assert_ran_on, compile_program, save_and_load

# Every radix, primes either side of the last butterfly, and grids: ragged, odd and of a chirp.
LENGTHS = (*range(2, 76), 400, 441, 1009, 1024, 2 * 3**7, 31**3, 4106, 10007)

on_each_tier = pytest.mark.parametrize("tier", ["native", "portable"])
in_each_type = pytest.mark.parametrize("dtype", ["float32", "float64"])


def transforms(x, z):
    length = x.shape[1]
    along = torch.fft.rfft(x), torch.fft.irfft(z, length), torch.fft.fft(z), torch.fft.ifft(z)
    # Concatenating lays the rows side by side in memory, and twice over.
    x, z = (torch.cat([rows.T[None]] * 2) for rows in (x, z))
    across = torch.fft.rfft(x, dim=1), torch.fft.irfft(z, length, 1), torch.fft.fft(z, dim=1)
    return *along, *(result[1].T for result in across)


def signals(rows, length, dtype):
    x, y = np.random.default_rng(length).standard_normal((2, rows, length)).astype(dtype)
    return x, x[::-1] + 1j * y


@cache
def compiled(dtype):
    example = tuple(map(torch.from_numpy, signals(9, 20, dtype)))
    sizes = {0: Dim("rows", min=1), 1: Dim("length", min=2)}
    return compile_program(transforms, example, dynamic_shapes=(sizes, sizes))


def loaded(dtype, tier, **options):
    return save_and_load(compiled(dtype), allow_native=tier == "native", **options)


@on_each_tier
@in_each_type
def test_every_length_is_within_a_few_roundings(dtype, tier):
    model = loaded(dtype, tier)
    for length in LENGTHS:
        for rows in (1, 19):
            x, z = signals(rows, length, dtype)
            wide_x, wide_z = x.astype(np.float64), z.astype(np.complex128)
            expected = (
                *(np.fft.rfft(wide_x), np.fft.irfft(wide_z, length)),
                *(np.fft.fft(wide_z), np.fft.ifft(wide_z)),
            )
            for actual, wanted in zip(model(x, z), expected + expected[:3], strict=True):
                assert actual.shape == wanted.shape
                limit = 5 * np.finfo(dtype).eps * np.linalg.norm(wanted)
                assert np.linalg.norm(actual - wanted) <= limit, (rows, length)
    assert_ran_on(model, tier, 2 * len(LENGTHS))


@on_each_tier
@in_each_type
@pytest.mark.parametrize("length", [512, 1009, 6000])
def test_a_row_depends_neither_on_the_others_nor_on_the_threads(dtype, tier, length):
    x, z = signals(150, length, dtype)
    expected = loaded(dtype, tier, threads=1)(x, z)
    x[7], z[7] = np.nan, np.inf
    for actual, wanted in zip(loaded(dtype, tier, threads=3)(x, z), expected, strict=True):
        assert not np.isfinite(actual[7]).any()
        np.testing.assert_array_equal(np.delete(actual, 7, 0), np.delete(wanted, 7, 0))


def test_only_a_model_with_a_transform_compiles_one():
    def source(function):
        code = compile_program(function, (torch.ones(8),))._ingredients.code
        return "".join(source.text for source in code.sources.values())

    assert "fft" not in source(torch.exp)
    assert "fft32_" in source(torch.fft.rfft)
    assert "fft64_" not in source(torch.fft.rfft)


@pytest.mark.parametrize(
    "change",
    [
        *({"outer": outer} for outer in (4, -1, 2**61)),
        *({"inner": inner} for inner in (2, -1, 2**62)),
        *({"length": length} for length in (9, -8, 2**63 - 1)),
        *({"dtype": dtype} for dtype in (7, 5, -1)),
        *({"is_real": 0}, {"is_inverse": 1}, {"is_inverse": 2}),
    ],
    ids=str,
)
def test_a_step_that_misdescribes_its_buffers_fails(change, monkeypatch):
    assert_step_fails(lambda arguments: arguments | change, monkeypatch)


def test_a_step_cannot_write_to_an_argument(monkeypatch):
    def swapped(step):
        return step | {"source": step["target"], "target": step["source"], "is_inverse": 1}

    assert_step_fails(swapped, monkeypatch)


def assert_step_fails(change, monkeypatch):
    def call(self, name, routine=None, original=StepFunction._call, **arguments):
        original(self, name, routine, **(change(arguments) if name == "fourier" else arguments))

    monkeypatch.setattr(StepFunction, "_call", call)
    x = torch.ones(3, 8)
    model = save_and_load(compile_program(torch.fft.rfft, (x,), backend="portable"))
    with pytest.raises(ExecutionError, match="steps"):
        model(x.numpy())
