"""Joining, repeating, reading and writing at indices, under their TorchScript names."""

from collections.abc import Sequence

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import INT64, Array
from rushlight.mobile.ops.forms import in_place_forms, synonyms
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops import gathering, scattering, shapes
from rushlight.reference.ops.checks import check_indices
from rushlight.reference.ops.operands import Ints, Operand, cast, per_dimension

synonyms({"concat": "cat", "concatenate": "cat", "index.Tensor_hacked_twin": "index.Tensor"})
synonyms({f"{name}.hacked_twin": name for name in ("index_put", "index_put_")})
synonyms({"argwhere": "nonzero"})

operator("tile")(lambda x, repeats: np.tile(x, repeats))
operator("tril")(lambda x, diagonal=0: np.tril(x, diagonal))
operator("triu")(lambda x, diagonal=0: np.triu(x, diagonal))
operator("diag")(lambda x, diagonal=0: np.diag(x, diagonal).copy())
operator("fliplr")(lambda x: shapes.flip(x, [1]))
operator("flipud")(lambda x: shapes.flip(x, [0]))
operator("rot90")(lambda x, turns=1, dims=(0, 1): np.rot90(x, turns, dims).copy())
operator("vstack")(lambda tensors: shapes.concatenate(list(map(np.atleast_2d, tensors))))
operator("where", "nonzero_numpy")(lambda x: [cast(i, INT64) for i in np.atleast_1d(x).nonzero()])


@operator("_index_put_impl_", "_index_put_impl_.hacked_twin")
def _put(
    x: Array, indices: Sequence[Array | None], values: Array, add: bool = False, _: bool = False
) -> Array:
    return scattering.index_put_in_place(x, indices, values, add)


for _kind in ("Tensor", "int", "float"):
    operator(f"copy_.{_kind}")(lambda target, source: scattering.copy_in_place(target, source))


@operator("stack")
def stack(tensors: Sequence[Array], dim: int = 0) -> Array:
    if not tensors:
        raise ExecutionError("there are no tensors to stack")
    return shapes.concatenate([np.expand_dims(x, dim) for x in tensors], dim)


@operator("hstack")
def stack_across(tensors: Sequence[Array]) -> Array:
    return shapes.concatenate(list(map(np.atleast_1d, tensors)), int(tensors[0].ndim > 1))


@operator("roll")
def roll(x: Array, shifts: Ints, dims: Ints = ()) -> Array:
    return np.roll(x, shifts, per_dimension(dims, 1) or None)


@operator("repeat_interleave.self_int", "repeat_interleave.self_Tensor")
def repeat_each(
    x: Array, repeats: int | Array, dim: int | None = None, output_size: int | None = None
) -> Array:
    return np.repeat(x, repeats, dim)


@operator("masked_select")
def masked_select(x: Array, mask: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask)
    return np.asarray(x[mask.astype(bool)])


@operator("masked_scatter")
def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask.astype(bool))
    result = x.copy()
    result[mask] = gathering.index_select(source.ravel(), 0, np.arange(mask.sum()))
    return result


operator("take")(lambda x, index: gathering.index(x.ravel(), [index]))


def _along(x: Array, dim: int, index: Array) -> list[Array | None]:
    check_indices(index, x.shape[dim], allow_negative=False)
    return [*[None] * (dim % x.ndim), index.ravel()]


@operator("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(x: Array, dim: int, index: Array, value: Operand) -> Array:
    subscript = [*[None] * (dim % max(x.ndim, 1)), index.ravel()]
    return scattering.index_put(np.atleast_1d(x), subscript, cast(value, x.dtype)).reshape(x.shape)


@operator("index_copy")
def index_copy(x: Array, dim: int, index: Array, source: Array) -> Array:
    rows = np.atleast_1d(x)
    return scattering.index_put(rows, _along(rows, dim, index), source).reshape(x.shape)


@operator("index_add")
def index_add(x: Array, dim: int, index: Array, source: Array, alpha: Operand = 1) -> Array:
    rows, scaled = np.atleast_1d(x), source * cast(alpha, source.dtype)
    return scattering.index_put(rows, _along(rows, dim, index), scaled, True).reshape(x.shape)


in_place_forms("tril", "triu", "masked_scatter", "index_copy", "index_add")
in_place_forms("index_fill.int_Scalar", "index_fill.int_Tensor")


@operator("one_hot")
def one_hot(x: Array, classes: int = -1) -> Array:
    classes = int(x.max()) + 1 if classes == -1 else classes
    check_indices(x, classes, allow_negative=False)
    return cast(x[..., None] == np.arange(classes), INT64)
