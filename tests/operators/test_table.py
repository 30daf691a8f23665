"""Runs every row of the table on every backend.

Whatever needs all the rows belongs in this file, since another's worker would trace them again.
"""

from functools import cache

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

from rushlight import ExecutionError
from rushlight.compiler.ir.effects import VIEWS
from rushlight.reference.ops import OPERATORS, quantization
from rushlight.runtime.cpu import host_levels
from tests.captures import CapturedOnce
from tests.compatibility.upgrading import upgrade_in
from tests.compiler.graphs import Net
from tests.harness import (
    BACKENDS,
    LOWERED_BACKENDS,
    PARTIAL_BACKENDS,
    assert_ran_on,
    compile_and_load,
    compile_program,
    large,
    load_on,
    save_and_load,
    to_numpy,
)
from tests.needs import need_backend
from tests.operators.checking import assert_close, exported
from tests.operators.declined import DECLINED
from tests.operators.guards import Guards
from tests.operators.table import CASES

# Control flow, state and other writers of bytecode bring these, and test_primitives.py has them.
BYTECODE_PRIMITIVES = {
    "aten::Bool.Tensor",
    "aten::add.int",
    "aten::clone",
    "aten::copy",
    "aten::copy_",
    "aten::dropout",
    "aten::empty.memory_format",
    "aten::floordiv.int",
    "aten::index_put_",
    "aten::mul.int",
    "aten::remainder.int",
    "aten::scatter_.src",
    "aten::scatter_.value",
    "aten::scatter_add_",
    "aten::size.int",
    "prim::max.int",
    "prim::min.int",
    "rushlight::check_indices",
    "rushlight::download",
    "rushlight::set_row",
    "rushlight::upload",
}
# Only quantised models have these, and tests/quantization has those.
QUANTIZED = {name for name, each in OPERATORS.items() if each.__module__ == quantization.__name__}
# XNNPACK and Vulkan meet the other dtypes in cheaper rows: elementwise ones, products, reductions.
LARGE_IN_OTHER_DTYPES = set("attention convolutions factorisations normalisations pooling".split())
# Each has a twin in float32 or another dtype, and cheaper rows have its own.
LARGE_ROWS = set(
    """activations-float16 activations-float64 attention-float64 bilinear_resizing-float16
    bilinear_resizing-float64 complex_extremes-complex128 convolutions-float64
    fourier_transforms-float64 gathers-float16 gathers-int32 integer_pairs-int16
    normalisations-float64 pooling-float64 rearrangements-float16 rearrangements-int64
    rearrangements-uint8 statistics-float16 statistics-float64""".split()
)
USUAL = [case for case in CASES if case.name not in LARGE_ROWS]
every_case = pytest.mark.parametrize(
    "case", [case if case in USUAL else large(case) for case in CASES], ids=lambda case: case.name
)


@cache
def source(case):
    return CapturedOnce(exported(case))


@cache
def compiled(case, backend):
    return compile_program(source(case), backend=backend)


def loaded(case, backend):
    if backend in LOWERED_BACKENDS:
        return load_on(backend, compiled(case, "native"))
    return save_and_load(compiled(case, backend))


def giving_fresh_arrays(name, implementation):
    def run(*arguments):
        result = implementation(*arguments)
        operands = [x for x in tree_leaves(arguments) if isinstance(x, np.ndarray)]
        for output in tree_leaves(result):
            assert not any(np.shares_memory(output, x) for x in operands), f"{name} gave a view"
        return result

    return run


@pytest.fixture
def guards(monkeypatch):
    guards = Guards()
    guards.install(monkeypatch)
    for name in OPERATORS.keys() - VIEWS - BYTECODE_PRIMITIVES:
        monkeypatch.setitem(OPERATORS, name, giving_fresh_arrays(name, OPERATORS[name]))
    yield guards
    guards.assert_intact()


def marks(case, backend):
    if case not in USUAL:
        return pytest.mark.large
    if backend in BACKENDS:
        return ()
    function, _, variant = case.name.partition("-")
    is_repeat = function in LARGE_IN_OTHER_DTYPES and variant not in ("", "float32")
    return pytest.mark.large if is_repeat else pytest.mark.slow


@pytest.mark.parametrize(
    ("case", "backend"),
    [
        pytest.param(case, backend, id=f"{case.name}-{backend}", marks=marks(case, backend))
        for case in CASES
        for backend in (*BACKENDS, *PARTIAL_BACKENDS)
    ],
    indirect=["backend"],
)
def test_case(case, backend, guards):
    model = loaded(case, backend)
    calls = [case.inputs, case.resized] if case.resized else [case.inputs]
    for inputs in calls:
        arrays = [guards.surround(array) for array in to_numpy(inputs)]
        expected = to_numpy(case.function(*inputs))
        assert_close(tree_leaves(model(*arrays)), tree_leaves(expected))
        assert_close(arrays, to_numpy(inputs))
    if case.reference_only:
        assert model.region_calls["reference"]
    else:
        declined_by = [name for name, rows in DECLINED.items() if case.name in rows]
        assert_ran_on(model, backend, len(calls), declined_by)

    for inputs, message in case.refused:
        with pytest.raises((IndexError, RuntimeError)):
            case.function(*inputs)
        with pytest.raises(ExecutionError, match=message):
            model(*map(guards.surround, to_numpy(inputs)))


@pytest.mark.slow
@pytest.mark.parametrize("level", host_levels()[1:], indirect=True)
@every_case
def test_case_on_the_cores_other_levels(case, level, guards):
    test_case(case, "portable", guards)


@pytest.mark.slow
@every_case
def test_case_is_upgraded_from_bytecode(case, tmp_path):
    model, said = upgrade_in(tmp_path, compiled(case, "reference").file)
    assert "gives the old bytecode's answers" in said
    model(*to_numpy(case.resized or case.inputs))
    assert (
        ("reference" in +model.region_calls) == ("still needs NumPy" in said) == case.reference_only
    )


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
def test_the_guards_surround_what_kernels_write(backend, guards):
    result = compile_and_load(torch.neg, [torch.ones(3)], backend=backend)(np.ones(3, np.float32))
    assert any(result.tobytes() in block.tobytes() for block in guards.blocks)


@pytest.mark.parametrize("backend", LOWERED_BACKENDS)
def test_the_guards_surround_working_memory_and_state(backend, guards):
    def function(m, x):
        m.total += x
        return (sums := x.cumsum(0)) - sums.flip(0)

    x = torch.arange(64, dtype=torch.float64)
    net = Net(function, total=torch.ones_like(x))
    compile_and_load(net, [x], backend=backend)(x.numpy())
    for values in (x.cumsum(0), x + 1):
        assert any(values.numpy().tobytes() in block.tobytes() for block in guards.blocks)


@pytest.mark.slow
def test_most_float32_rows_run_wholly_on_the_gpu():
    need_backend("vulkan")

    def float_types(row):
        tensors = tree_leaves([row.inputs, row.function(*row.inputs)])
        return {x.dtype for x in tensors if x.is_floating_point() or x.is_complex()}

    taking = [row for row in CASES if any(x.dtype == torch.float32 for x in row.inputs)]
    rows = [row for row in taking if float_types(row) == {torch.float32}]
    placements = (compiled(row, "vulkan").file.methods[0].placement for row in rows)
    wholly = [[share.backend for share in placement] == ["vulkan"] for placement in placements]
    assert sum(wholly) >= 0.8 * len(rows), [
        r.name for r, on in zip(rows, wholly, strict=True) if not on
    ]


def test_every_operator_is_in_some_row():
    files = (compiled(case, "reference").file for case in USUAL)
    functions = [function for file in files for function in file.functions]
    used = {row.name for function in functions for row in function.operators}
    assert sorted(OPERATORS.keys() - used - BYTECODE_PRIMITIVES - QUANTIZED) == []
