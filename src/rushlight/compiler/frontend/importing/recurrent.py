"""LSTM, GRU and plain RNN layers as loops.

Torch unrolls these, which freezes the length. So each direction of each layer is traced as one
opaque operator, with its input projection outside, and is imported as a Loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import linear

from rushlight.compiler.frontend.importing.control_flow import scan
from rushlight.compiler.frontend.importing.rules import Site, rule
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Value
from rushlight.compiler.ir.operators import Linear

CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_RECURRENCE = "rushlight::recurrence"

_T = TypeVar("_T", Tensor, Value)
_Weights: TypeAlias = tuple[_T, _T | None, _T | None]
"""The recurrent weight, its bias, and an LSTM's projection."""


@dataclass(frozen=True)
class _Algebra(Generic[_T]):
    """What a cell is written in, on torch's tensors or on the IR's values."""

    linear: Callable[[_T, _T, _T | None], _T]
    chunk: Callable[[_T, int], Sequence[_T]]
    where: Callable[[_T, _T, _T], _T]
    apply: Callable[..., _T]
    """An elementwise operator, by name."""


_EAGER: _Algebra[Tensor] = _Algebra(
    linear, partial(torch.chunk, dim=1), torch.where, lambda name, *xs: getattr(torch, name)(*xs)
)


def _graph_algebra(scope: Scope) -> _Algebra[Value]:
    def linear(x: Value, weight: Value, bias: Value | None) -> Value:
        return scope.build(Linear(x, weight, bias), x.dtype, (x.shape[0], weight.shape[0]))

    def chunk(x: Value, count: int) -> list[Value]:
        width = x.shape[1] // count
        return [scope.narrow(x, 1, width * part, width) for part in range(count)]

    def apply(name: str, x: Value, *others: Value) -> Value:
        op = f"aten::{name}.Tensor" if others else f"aten::{name}"
        alpha = [1] if name in ("add", "sub") else []
        return scope.emit(op, [x, *others, *alpha], x.dtype, x.shape)

    return _Algebra(linear, chunk, scope.where, apply)


def _step(
    algebra: _Algebra[_T], cell: str, x: _T, state: list[_T], weights: _Weights[_T]
) -> list[_T]:
    """The next state, hidden part first, from the projected input `x`."""
    weight, bias, projection = weights
    add, sub, mul, sigmoid, tanh = (
        partial(algebra.apply, name) for name in ("add", "sub", "mul", "sigmoid", "tanh")
    )
    recurring = algebra.linear(state[0], weight, bias)
    if cell == "lstm":
        admit, keep, candidate, show = algebra.chunk(add(x, recurring), 4)
        memory = add(mul(sigmoid(keep), state[1]), mul(sigmoid(admit), tanh(candidate)))
        hidden = mul(sigmoid(show), tanh(memory))
        return [hidden if projection is None else algebra.linear(hidden, projection, None), memory]
    if cell == "gru":
        x_reset, x_update, x_new = algebra.chunk(x, 3)
        h_reset, h_update, h_new = algebra.chunk(recurring, 3)
        candidate = tanh(add(x_new, mul(sigmoid(add(x_reset, h_reset)), h_new)))
        return [add(candidate, mul(sigmoid(add(x_update, h_update)), sub(state[0], candidate)))]
    return [algebra.apply(cell.removeprefix("rnn_"), add(x, recurring))]


def _advance(
    algebra: _Algebra[_T], cell: str, rows: Sequence[_T], state: list[_T], weights: _Weights[_T]
) -> list[_T]:
    """`rows` has the input and, in a padded batch, which sequences have this step."""
    following = _step(algebra, cell, rows[0], state, weights)
    if len(rows) == 1:
        return following
    return [algebra.where(rows[1], *pair) for pair in zip(following, state, strict=True)]


def _run_eagerly(
    cell: str, xs: list[Tensor], state: list[Tensor], *weights: *_Weights[Tensor]
) -> list[Tensor]:
    stack = xs[0].new_empty((xs[0].shape[0], *state[0].shape))
    for position, rows in enumerate(zip(*xs, strict=True)):
        state = _advance(_EAGER, cell, rows, state, weights)
        stack[position] = state[0]
    return [*(part.clone() for part in state), stack]


def _run_on_shapes(cell: str, xs: list[Tensor], state: list[Tensor], *_: object) -> list[Tensor]:
    shapes = [*(part.shape for part in state), (xs[0].shape[0], *state[0].shape)]
    return [xs[0].new_empty(shape) for shape in shapes]


_recurrence = torch.library.custom_op(
    _RECURRENCE,
    _run_eagerly,
    mutates_args=(),
    schema="(str cell, Tensor[] xs, Tensor[] state, Tensor weight, Tensor? bias,"
    " Tensor? projection) -> Tensor[]",
)
_recurrence.register_fake(_run_on_shapes)


@rule(_RECURRENCE)
def _import(
    site: Site, cell: str, xs: list[Value], state: list[Value], *weights: *_Weights[Value]
) -> list[Value]:
    def step(body: Scope, carried: list[Value], rows: list[Value]) -> list[Value]:
        following = _advance(_graph_algebra(body), cell, rows, carried, weights)
        return [*following, following[0]]

    return scan(site.scope, step, state, xs)


def run_layers(
    cell: str,
    x: Tensor,
    first: Tensor | Sequence[Tensor],
    parameters: list[Tensor],
    has_biases: bool,
    layer_count: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
    is_present: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """Stands in for torch.lstm and its like. `is_present` marks what is not padding, time first."""
    first = [first] if isinstance(first, Tensor) else first
    directions = 2 if is_bidirectional else 1
    per_direction = len(parameters) // (layer_count * directions)
    x = x.transpose(0, 1) if is_batch_first else x
    masks = [] if is_present is None else [is_present.unsqueeze(2)]
    last_states = []
    for layer in range(layer_count):
        if layer and dropout and is_training:
            x = torch.dropout(x, dropout, True)
        outputs = []
        for is_reversed in range(directions):
            index = layer * directions + is_reversed
            own = list(parameters[index * per_direction : (index + 1) * per_direction])
            projection = own.pop() if len(own) % 2 else None
            input_weight, weight = own[:2]
            input_bias, bias = own[2:] if has_biases else (None, None)
            xs = [linear(x, input_weight, input_bias), *masks]
            xs = [each.flip(0) for each in xs] if is_reversed else xs
            state = [part[index] for part in first]
            *state, rows = _recurrence(cell, xs, state, weight, bias, projection)
            outputs.append(rows.flip(0) if is_reversed else rows)
            last_states.append(state)
        x = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
    x = x.transpose(0, 1) if is_batch_first else x
    return (x, *(torch.stack(parts) for parts in zip(*last_states, strict=True)))


DECOMPOSITIONS: dict[torch._ops.OperatorBase, Callable[..., object]] = {
    getattr(torch.ops.aten, cell).input: partial(run_layers, cell) for cell in CELLS
}
