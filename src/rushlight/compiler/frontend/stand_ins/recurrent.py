"""Recurrent layers, which torch unrolls, and packed sequences, whose lengths are data.

A packed sequence is laid out as in eager, so a model may work on its rows. A recurrent layer pads
it again, and holds each sequence's state still outside its length.
"""

from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from rushlight.compiler.frontend.decompositions.idioms import (
    indexed,
    require,
    segment_numbers,
    size_from,
)
from rushlight.compiler.frontend.importing.recurrent import CELLS, run_layers
from rushlight.compiler.frontend.stand_ins.replacing import (
    Function,
    Replacements,
    replaced,
    replaced_method,
    stands_in_for,
)


def replacements(module: nn.Module) -> Replacements:
    yield replaced(pad_packed_sequence, _pad)
    for layer in (nn.LSTM, nn.GRU, nn.RNN):
        yield replaced_method(layer, "forward", _recur)


def _layers(cell: str, *args: Any, **kwargs: object) -> tuple[Tensor, ...] | None:
    # The overloads for packed sequences have the parameters one place later.
    return run_layers(cell, *args) if not kwargs and isinstance(args[3], bool) else None


for _cell in CELLS:
    stands_in_for(getattr(torch, _cell))(partial(_layers, _cell))


@stands_in_for(torch._pack_padded_sequence)
def _pack(x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    """The rows, step by step, and how many there are in each step."""
    x = x.transpose(0, 1) if batch_first else x
    steps, count = x.shape[:2]
    torch._check(lengths.shape[0] == count, lambda: "Expected one length for each sequence")
    is_inside = (lengths > 0) & (lengths <= steps)
    require(is_inside.all(), "a length must be from 1 to the padded length")
    previous = lengths.index_select(0, (torch.arange(count) - 1).clamp(min=0))
    require((lengths <= previous).all(), "lengths must decrease, unless enforce_sorted=False")

    longest = size_from(lengths.amax(), least=1)
    torch._check(longest <= steps)
    batch_sizes = (torch.arange(longest).unsqueeze(1) < lengths).sum(1)
    # Its first element, as a size that tracing knows.
    batch_sizes.sequence_count = count  # type: ignore[attr-defined]
    return _rows(x, batch_sizes, size_from(lengths.sum(), least=1)), batch_sizes


@stands_in_for(torch._C._nn.pad_sequence)
def _stack_padded(
    sequences: list[Tensor], batch_first: bool = False, fill: float = 0.0, side: str = "right"
) -> Tensor:
    """The original fixes which sequence is the longest."""
    longest = reduce(torch.sym_max, (sequence.shape[0] for sequence in sequences))
    padded = []
    for sequence in sequences:
        length = sequence.shape[0]
        place = torch.arange(longest) - (longest - length if side == "left" else 0)
        filled = torch.cat([sequence, sequence.new_full((1, *sequence.shape[1:]), fill)])
        place = torch.where(place < 0, length, place.clamp(max=length))
        padded.append(filled.index_select(0, place))
    return torch.stack(padded, 0 if batch_first else 1)


@stands_in_for(torch.as_tensor)
def _lengths_as_tensor(
    data: object, dtype: torch.dtype | None = None, device: object = None
) -> Tensor | None:
    """The original fixes each number in a list, such as `lengths.tolist()`."""
    if not isinstance(data, list | tuple) or set(map(type, data)) - {int} != {torch.SymInt}:
        return None
    return torch.stack([torch.full((), number, dtype=dtype or torch.int64) for number in data])


def _pad(
    _: Function,
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    batch_sizes = sequence.batch_sizes
    order = sequence.unsorted_indices
    order = torch.arange(_sequence_count(sequence)) if order is None else order
    if total_length is not None:
        spare = total_length - batch_sizes.shape[0]
        torch._check(spare >= 0, lambda: "total_length is less than the longest sequence's")
        batch_sizes = torch.cat([batch_sizes, batch_sizes.new_zeros(spare)])
    padded, is_present = _padded(sequence.data, batch_sizes, order, padding_value)
    return padded.transpose(0, 1) if batch_first else padded, is_present.sum(0)


def _recur(forward: Function, layer: Any, input: object, hx: Any = None) -> object:
    if not isinstance(input, PackedSequence):
        return forward(layer, input, hx)
    layer._update_flat_weights()
    data, batch_sizes, sorted_indices, unsorted_indices = input
    layer.check_input(data, batch_sizes)
    count, is_lstm = _sequence_count(input), layer.mode == "LSTM"
    widths = [layer.proj_size or layer.hidden_size, layer.hidden_size][: 1 + is_lstm]
    shapes = [(layer.num_layers * (1 + layer.bidirectional), count, width) for width in widths]
    if hx is None:
        first = [data.new_zeros(shape) for shape in shapes]
    else:
        for part, shape in zip(hx if is_lstm else [hx], shapes, strict=True):
            layer.check_hidden_size(part, shape)
        hx = layer.permute_hidden(hx, sorted_indices)
        first = list(hx) if is_lstm else [hx]

    x, is_present = _padded(data, batch_sizes, torch.arange(count), 0)
    y, *last = run_layers(
        layer.mode.lower(),
        x,
        first,
        layer._flat_weights,
        layer.bias,
        layer.num_layers,
        layer.dropout,
        layer.training,
        layer.bidirectional,
        is_batch_first=False,
        is_present=is_present,
    )
    rows = _rows(y, batch_sizes, data.shape[0])
    output = PackedSequence(rows, batch_sizes, sorted_indices, unsorted_indices)
    return output, layer.permute_hidden(tuple(last) if is_lstm else last[0], unsorted_indices)


def _sequence_count(sequence: PackedSequence) -> int:
    if sequence.sorted_indices is not None:
        return sequence.sorted_indices.shape[0]
    known: int | None = getattr(sequence.batch_sizes, "sequence_count", None)
    return size_from(sequence.batch_sizes.amax(), least=1) if known is None else known


def _rows(padded: Tensor, batch_sizes: Tensor, total: int) -> Tensor:
    ends = batch_sizes.cumsum(0)
    step = segment_numbers(ends, total)
    member = torch.arange(total) - (ends - batch_sizes).index_select(0, step)
    return indexed(padded, [step, member])


def _padded(
    rows: Tensor, batch_sizes: Tensor, members: Tensor, fill: float
) -> tuple[Tensor, Tensor]:
    """The rows by step and member, and which of those places hold one."""
    is_present = members < batch_sizes.unsqueeze(1)
    starts = (batch_sizes.cumsum(0) - batch_sizes).unsqueeze(1)
    padded = indexed(rows, [torch.where(is_present, starts + members, 0)])
    is_filled = is_present
    while is_filled.dim() < padded.dim():
        is_filled = is_filled.unsqueeze(-1)
    return torch.where(is_filled, padded, rows.new_full((), fill)), is_present
