"""Recurrent layers and their cells, in floating point or dynamically quantised."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np

from rushlight.errors import ExecutionError
from rushlight.format.dtypes import Array
from rushlight.mobile.ops.quantized import QuantizedCell
from rushlight.mobile.ops.recurrence import STEPS, Cell, run_sequence
from rushlight.mobile.ops.table import operator
from rushlight.reference.ops.matmul import linear
from rushlight.reference.ops.operands import Number

_THREE = tuple[Array, Array, Array]


def _cell(*maps: tuple[Array, Array | None]) -> Cell:
    return Cell(*(partial(linear, weight=weight, bias=bias) for weight, bias in maps))


def _cells(weights: Sequence[Any], has_biases: bool, options: Sequence[Any]) -> list[Cell]:
    if isinstance(weights[0], QuantizedCell):
        return [cell.on(np) for cell in weights]
    each = len(weights) // (options[0] * (1 + options[3]))
    cells = []
    for start in range(0, len(weights), each):
        of_input, of_hidden, *rest = weights[start : start + each]
        biases = rest[:2] if has_biases else [None, None]
        projection = [(weight, None) for weight in rest[2 * has_biases :]]
        cells.append(_cell((of_input, biases[0]), (of_hidden, biases[1]), *projection))
    return cells


def _register(name: str, kind: str, *ignored: str) -> None:
    def padded(x: Array, first: Any, weights: Any, has_biases: bool, *options: Any) -> Any:
        return run_sequence(np, kind, x, first, _cells(weights, has_biases, options), options)

    def packed(
        data: Array, counts: Array, first: Any, weights: Any, has_biases: bool, *options: Any
    ) -> Any:
        (x, valid), cells = _unpacked(data, counts, 0), _cells(weights, has_biases, options)
        output, *finals = run_sequence(np, kind, x, first, cells, (*options[:4], False), valid)
        return output[valid], *finals

    for overload, function, last in (("input", padded, ["batch_first"]), ("data", packed, [])):
        names = ("layers", "dropout", "train", "bidirectional", *last, *ignored)
        function.__annotations__["options"] = Annotated[(Any, *names)]
        function.__annotations__["return"] = _THREE if kind == "lstm" else tuple[Array, Array]
        operator(f"{name}.{overload}")(function)


for _kind in STEPS:
    _register(_kind, _kind)
_register("quantized_lstm", "lstm", "dtype", "use_dynamic")
_register("quantized_gru", "gru")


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


@operator("lstm_cell")
def lstm_cell(
    x: Array, hidden: Any, w_ih: Array, w_hh: Array, b_ih: Any = None, b_hh: Any = None
) -> tuple[Array, Array]:
    output, memory = STEPS["lstm"](np, linear(x, w_ih, b_ih), linear(hidden[0], w_hh, b_hh), hidden)
    return output, memory


def cell_with_one_state(
    kind: str, x: Array, hidden: Array, w_ih: Array, w_hh: Array, b_ih: Any = None, b_hh: Any = None
) -> Any:
    return STEPS[kind](np, linear(x, w_ih, b_ih), linear(hidden, w_hh, b_hh), (hidden,))[0]


for _kind in ("gru", "rnn_tanh", "rnn_relu"):
    operator(f"{_kind}_cell")(partial(cell_with_one_state, _kind))
