"""LSTM, GRU and plain RNN layers as loops.

Torch unrolls these, which freezes the length. So each direction of each layer is traced as one
opaque operator, with its input projection outside, and is imported as a LOOP.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from rushlight.compiler.frontend.importing.control_flow import scan
from rushlight.compiler.frontend.importing.rules import Site, rule
from rushlight.compiler.frontend.importing.scope import Scope
from rushlight.compiler.ir.graph import Value

CELLS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_RECURRENCE = "rushlight::recurrence"


class _EagerAlgebra:
    """What a cell is written in, on torch's tensors."""

    linear = staticmethod(linear)
    chunk = staticmethod(partial(torch.chunk, dim=1))
    where = staticmethod(torch.where)

    @staticmethod
    def apply(name: str, *operands: Tensor) -> Tensor:
        return getattr(torch, name)(*operands)


class _GraphAlgebra:
    """The same on the IR's values."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def linear(self, x: Value, weight: Value, bias: Value | None) -> Value:
        shape = (x.shape[0], weight.shape[0])
        return self._scope.emit("aten::linear", [x, weight, bias], x.dtype, shape)

    def chunk(self, x: Value, count: int) -> list[Value]:
        width = x.shape[1] // count
        return [self._scope.narrow(x, 1, width * part, width) for part in range(count)]

    def apply(self, name: str, *operands: Value) -> Value:
        op = f"aten::{name}.Tensor" if len(operands) == 2 else f"aten::{name}"
        args = [*operands, 1] if name in ("add", "sub") else list(operands)
        return self._scope.emit(op, args, operands[0].dtype, operands[0].shape)

    def where(self, condition: Value, x: Value, other: Value) -> Value:
        return self._scope.emit("aten::where.self", [condition, x, other], x.dtype, x.shape)


def _step(
    algebra: Any, cell: str, x: Any, state: list[Any], weight: Any, bias: Any, projection: Any
) -> list[Any]:
    """The next state, hidden part first, from the projected input `x`."""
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
    algebra: Any, cell: str, rows: list[Any], state: list[Any], *weights: Any
) -> list[Any]:
    """`rows` has the input and, in a padded batch, which sequences have this step."""
    following = _step(algebra, cell, rows[0], state, *weights)
    if len(rows) == 1:
        return following
    return [algebra.where(rows[1], *pair) for pair in zip(following, state, strict=True)]


def _run_eagerly(cell: str, xs: list[Tensor], state: list[Tensor], *weights: Any) -> list[Tensor]:
    stack = xs[0].new_empty((xs[0].shape[0], *state[0].shape))
    for position, rows in enumerate(zip(*xs, strict=True)):
        state = _advance(_EagerAlgebra, cell, list(rows), state, *weights)
        stack[position] = state[0]
    return [*(part.clone() for part in state), stack]


def _run_on_shapes(cell: str, xs: list[Tensor], state: list[Tensor], *weights: Any) -> list[Tensor]:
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
    site: Site, cell: str, xs: list[Value], state: list[Value], *weights: Any
) -> list[Value]:
    def step(body: Scope, carried: list[Value], rows: list[Value]) -> list[Value]:
        following = _advance(_GraphAlgebra(body), cell, rows, carried, *weights)
        return [*following, following[0]]

    return scan(site.scope, step, state, xs)


def run_layers(
    cell: str,
    x: Tensor,
    first: Any,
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
    first = list(first) if cell == "lstm" else [first]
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
            input_weight, weight, input_bias, bias = own if has_biases else (*own, None, None)
            xs = [linear(x, input_weight, input_bias), *masks]
            xs = [each.flip(0) for each in xs] if is_reversed else xs
            state = [part[index] for part in first]
            *state, rows = _recurrence(cell, xs, state, weight, bias, projection)
            outputs.append(rows.flip(0) if is_reversed else rows)
            last_states.append(state)
        x = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
    x = x.transpose(0, 1) if is_batch_first else x
    return (x, *(torch.stack(parts) for parts in zip(*last_states, strict=True)))


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    getattr(torch.ops.aten, cell).input: partial(run_layers, cell) for cell in CELLS
}
