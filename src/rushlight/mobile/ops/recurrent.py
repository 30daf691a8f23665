"""Recurrent layers and their cells, in floating point or dynamically quantised."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.forms import taking
from rushlight.mobile.ops.library import NUMPY, Library, layer
from rushlight.mobile.ops.pointwise import IN_TRAINING
from rushlight.mobile.ops.quantized import QuantizedCell, dynamic_linear
from rushlight.mobile.ops.recurrence import STEPS, Cell, Hidden, run_layers
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.matmul import linear
from rushlight.reference.ops.operands import Number


def _float_cells(weights: Sequence[Array], has_biases: bool, count: int) -> list[Cell]:
    each, cells = len(weights) // count, []
    for start in range(0, len(weights), each):
        of_input, of_hidden, *rest = weights[start : start + each]
        biases = rest[:2] if has_biases else []
        maps = zip_longest((of_input, of_hidden, *rest[len(biases) :]), biases)
        cells.append(Cell(*(partial(linear, weight=weight, bias=bias) for weight, bias in maps)))
    return cells


def _quantized_cell(xp: Library[Array], cell: QuantizedCell) -> Cell:
    linear = partial(dynamic_linear, xp, reduce_range=cell.reduce_range)
    return Cell(partial(linear, packed=cell.of_input), partial(linear, packed=cell.of_hidden))


def run_sequence(
    kind: str,
    xp: Library[Array],
    x: Array,
    first: Array | Sequence[Array],
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    weights: Sequence[Array] = (),
    has_biases: bool = False,
    quantized: Sequence[QuantizedCell] = (),
    batch_first: bool = False,
    counts: Array | None = None,
) -> Hidden:
    """With `counts`, the input and the output are packed sequences."""
    if dropout and train:
        raise ExecutionError(IN_TRAINING)
    directions = 1 + bidirectional
    cells = [_quantized_cell(xp, cell) for cell in quantized]
    cells = cells or _float_cells(weights, has_biases, layers * directions)
    states = tuple(first) if isinstance(first, Sequence) else (first,)
    x, valid = (x, None) if counts is None else _unpacked(x, counts, 0)
    x = x.swapaxes(0, 1) if batch_first else x
    output, *finals = run_layers(xp, STEPS[kind], x, states, cells, directions, valid)
    output = output.swapaxes(0, 1) if batch_first else output
    return output if valid is None else output[valid], *finals


def _register(name: str, kind: str, weights: str, unused: str = "") -> None:
    shared = f"first {weights} layers dropout train bidirectional"
    run, results = partial(run_sequence, kind), 3 if kind == "lstm" else 2
    padded = taking(f"xp x {shared} batch_first {unused}", run)
    packed = taking(f"x counts {shared} {unused}", partial(run, NUMPY))
    operator(f"{name}.data", results=results)(packed)
    if name == kind:  # migration leaves these to torch's own operators
        operator(f"{name}.input", results=results)(partial(padded, NUMPY))
    else:
        layer(f"{name}.input", results=results)(padded)


for _kind in STEPS:
    _register(_kind, _kind, "weights has_biases")
_register("quantized_lstm", "lstm", "quantized _has_biases", "_dtype _use_dynamic")
_register("quantized_gru", "gru", "quantized _has_biases")


def _unpacked(data: Array, counts: Array, fill: Number) -> tuple[Array, Array]:
    """As (time, batch, ...), and which of those are in the sequences."""
    valid = np.arange(counts[0]) < counts[:, None]
    padded = np.full((*valid.shape, *data.shape[1:]), fill, data.dtype)
    padded[valid] = data
    return padded, valid


@operator("_pack_padded_sequence")
def pack(x: Array, lengths: Array, batch_first: bool) -> tuple[Array, Array]:
    x = x.swapaxes(0, 1) if batch_first else x
    if lengths.min() < 1 or (np.diff(lengths) > 0).any():
        raise ExecutionError("the lengths must be positive, and sorted from the longest")
    valid = np.arange(lengths[0])[:, None] < lengths
    return x[: lengths[0]][valid], valid.sum(1)


@operator("_pad_packed_sequence")
def unpack(
    data: Array, counts: Array, batch_first: bool, fill: Number, length: int
) -> tuple[Array, Array]:
    padded, valid = _unpacked(data, np.pad(counts, (0, max(length - len(counts), 0))), fill)
    return padded.swapaxes(0, 1) if batch_first else padded, valid.sum(0)


def run_cell(
    kind: str,
    x: Array,
    hidden: Array | Sequence[Array],
    w_ih: Array,
    w_hh: Array,
    b_ih: Array | None = None,
    b_hh: Array | None = None,
) -> Array | Hidden:
    before = tuple(hidden) if isinstance(hidden, Sequence) else (hidden,)
    after = STEPS[kind](NUMPY, linear(x, w_ih, b_ih), linear(before[0], w_hh, b_hh), before)
    return after if kind == "lstm" else after[0]


for _kind in STEPS:
    operator(f"{_kind}_cell", results=2 if _kind == "lstm" else 1)(partial(run_cell, _kind))
