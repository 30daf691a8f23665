"""Compiles, saves and loads a model as a user would, and holds it to eager PyTorch."""

import copy
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import _pytree

import rushlight
from rushlight.format.opcodes import Opcode
from rushlight.runtime.cpu import host_levels, host_platform
from tests.captures import CapturedOnce

LOWERED_BACKENDS = ("native", "portable")
"""These run a whole program in one call, on kernels from the same schedules."""
BACKENDS = ("reference", *LOWERED_BACKENDS)
"""These run every program alone."""
PARTIAL_BACKENDS = ("xnnpack", "vulkan")
"""These take what they can, and leave the rest to the next. "a+b" is an order of preference."""

# As "host", but a bundle of it has no second level to build.
TARGETS = (f"{host_platform()}:{host_levels()[0]}",)


def large(*values, **options):
    """Parameters for `-m large` only, since cheaper ones make the same kind of check."""
    return pytest.param(*values, marks=pytest.mark.large, **options)


class Function(torch.nn.Module):
    """A plain function as a module. Its `dynamic_shapes` is a tuple that holds one tuple."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def as_module(source):
    if isinstance(source, CapturedOnce):
        return as_module(source.source)
    if isinstance(source, torch.nn.Module):
        return source.eval()
    is_function = callable(source) and not isinstance(source, torch.export.ExportedProgram)
    return Function(source).eval() if is_function else source


def compile_program(source, args=(), kwargs=None, *, backend="native", **options):
    """`source` may also be a function. The self-check is off, so that it cannot mask a test."""
    sharing = nullcontext()
    if isinstance(source, CapturedOnce):
        source, sharing = source.source, source.in_use()
    module = as_module(source)
    if module is not source and options.get("dynamic_shapes") is not None:
        options["dynamic_shapes"] = (tuple(options["dynamic_shapes"]),)
    options = {"backends": backend.split("+"), "targets": TARGETS, "check": False, **options}
    with sharing:
        return rushlight.compile(module, tuple(args), kwargs, **options)


def save_and_load(program, **options):
    """Any fallback is an error, but for a node that this XNNPACK is too old to have. A GPU's
    answer is its own, with no CPU to correct it.
    """
    options = {"gpu": "unchecked", **options}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        path = Path(folder, "model.rush")
        program.save(path)
        if "strict" not in options:
            warnings.simplefilter("error", rushlight.FallbackWarning)
            warnings.filterwarnings("ignore", ".* is too old to have xnn_")
        return rushlight.load(path.read_bytes(), **options)


def load_on(tier, program, **options):
    """One of BACKENDS runs a native program, which spares a compile."""
    if tier == "reference":
        program = rushlight.Program(without_steps(program.file), "", [])
    return save_and_load(program, allow_native=tier == "native", **options)


def without_steps(file):
    functions = (
        replace(function, handle=replace(function.handle, steps=None))
        if function.handle
        else function
        for function in file.functions
    )
    return replace(file, functions=tuple(functions))


def steps_of(model):
    """The step operators that its regions call, in the order of their bytecode."""
    functions = model.program.functions
    own = [functions[f.handle.steps] for f in functions if f.handle and f.handle.steps is not None]
    names = (f.operators[x].name for f in own for op, x, _ in f.instructions if op == Opcode.OP)
    return [name.partition("::")[2] for name in names if name.startswith("rushlight::")]


def compile_and_load(source, args=(), kwargs=None, *, backend="native", **options):
    return save_and_load(compile_program(source, args, kwargs, backend=backend, **options))


def to_numpy(tree):
    """A copy with arrays in place of tensors, and float32 in place of bfloat16."""

    def convert(tensor):
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        return tensor.detach().resolve_conj().resolve_neg().numpy().copy()

    return _pytree.tree_map_only(torch.Tensor, convert, tree)


def assert_matches(actual, expected, tolerance=1e-4, place="output"):
    """Structure, count, shape and dtype are equal, and floats within `tolerance` of the largest."""
    if isinstance(expected, torch.Tensor):
        expected = to_numpy(expected)
    if isinstance(expected, Mapping):
        assert isinstance(actual, dict), f"{place} is a {type(actual).__name__}, not a dict"
        assert list(actual) == list(expected), f"{place} has the keys {list(actual)}"
        for key in expected:
            assert_matches(actual[key], expected[key], tolerance, f"{place}[{key!r}]")
    elif isinstance(expected, list | tuple):
        kind = list if isinstance(expected, list) else tuple
        assert isinstance(actual, kind), f"{place} is a {type(actual).__name__}"
        assert len(actual) == len(expected), f"{place} has {len(actual)} of {len(expected)} items"
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_matches(*pair, tolerance, f"{place}[{index}]")
    elif isinstance(expected, np.ndarray):
        assert isinstance(actual, np.ndarray), f"{place} is a {type(actual).__name__}"
        assert actual.shape == expected.shape, f"{place} is {actual.shape}, not {expected.shape}"
        assert actual.dtype == expected.dtype, f"{place} is {actual.dtype}, not {expected.dtype}"
        if expected.dtype.kind in "fc":
            largest = float(np.max(np.abs(expected), where=np.isfinite(expected), initial=0))
            np.testing.assert_allclose(
                actual, expected, rtol=0, atol=tolerance * largest, err_msg=place
            )
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=place)
    else:
        assert type(actual) is type(expected), f"{place} is {actual!r}, not {expected!r}"
        if isinstance(expected, float):
            assert_matches(np.asarray(actual), np.asarray(expected), tolerance, place)
        else:
            assert actual == expected, f"{place} is {actual!r}, not {expected!r}"


def assert_ran_on(model, backend, calls=1, declined_by=()):
    """Each of the model's `calls` so far was one call of a region, or none of them left NumPy.

    XNNPACK or Vulkan must have computed some part, or nothing at all if `declined_by` names it.
    """
    ran = +model.region_calls
    if backend == "reference":
        assert set(ran) == {"reference"}, f"ran on {ran}"
    elif backend in LOWERED_BACKENDS:
        assert ran == {backend: calls}, f"ran on {ran}"
    else:
        first, *rest = backend.split("+")
        names = {first, *(f"{first} in {host}" for host in rest)}
        is_bound = first in model.bound_backends
        # `save_and_load` lets a region fall back only if this XNNPACK is too old for it.
        is_too_old = model.program.has_regions_on(first) and not is_bound
        is_idle = first in declined_by or is_too_old
        assert names.isdisjoint(ran) == is_idle, f"ran on {ran}, and `declined_by` is {declined_by}"
        assert names.isdisjoint(model.region_calls) != is_bound, f"{first} was never entered"
        assert not rest or ran.keys().isdisjoint({*BACKENDS} - {*rest}), f"ran on {ran}"


def check_against_eager(
    source, args, *more_args, backend, tolerance=1e-4, declined_by=(), **options
):
    """Compiles on `args`, then makes that call and each further one both on the model and eagerly.

    Compares the results and the arguments afterwards, asserts the backend, and returns the model.
    """
    model = compile_and_load(source, args, backend=backend, **options)
    eager = copy.deepcopy(as_module(source))
    for call in (args, *more_args):
        tensors = _pytree.tree_map_only(torch.Tensor, torch.clone, tuple(call))
        arrays = to_numpy(tensors)
        with torch.no_grad():
            expected = eager(*tensors)
        assert_matches(model(*arrays), expected, tolerance)
        assert_matches(arrays, tensors, tolerance, "arguments")
    assert_ran_on(model, backend, 1 + len(more_args), declined_by)
    return model
