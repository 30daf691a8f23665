"""The arithmetic of recurrent layers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from rushlight.format.dtypes import Array
from rushlight.mobile.ops.library import Library

Hidden: TypeAlias = tuple[Array, ...]
Step: TypeAlias = Callable[[Library[Array], Array, Array, Hidden], Hidden]
"""From the input's and the state's shares of the gates, and the state, to the next state."""


class Cell(NamedTuple):
    """The linear maps of one layer in one direction."""

    of_input: Callable[[Array], Array]
    of_hidden: Callable[[Array], Array]
    projection: Callable[[Array], Array] | None = None

    def advance(self, xp: Library[Array], step: Step, from_input: Array, hidden: Hidden) -> Hidden:
        output, *rest = step(xp, from_input, self.of_hidden(hidden[0]), hidden)
        return self.projection(output) if self.projection else output, *rest


def _gates(x: Array, count: int) -> list[Array]:
    width = x.shape[-1] // count
    return [x[..., i * width : (i + 1) * width] for i in range(count)]


def _sigmoid(xp: Library[Array], x: Array) -> Array:
    gate: Array = 1 / (1 + xp.exp(-x))
    return gate


def lstm_step(xp: Library[Array], from_input: Array, from_hidden: Array, hidden: Hidden) -> Hidden:
    let_in, keep, new, let_out = _gates(from_input + from_hidden, 4)
    memory = _sigmoid(xp, keep) * hidden[1] + _sigmoid(xp, let_in) * xp.tanh(new)
    return _sigmoid(xp, let_out) * xp.tanh(memory), memory


def gru_step(xp: Library[Array], from_input: Array, from_hidden: Array, hidden: Hidden) -> Hidden:
    reset, update, new = zip(_gates(from_input, 3), _gates(from_hidden, 3), strict=True)
    candidate = xp.tanh(new[0] + _sigmoid(xp, reset[0] + reset[1]) * new[1])
    return ((hidden[0] - candidate) * _sigmoid(xp, update[0] + update[1]) + candidate,)


STEPS: dict[str, Step] = {
    "lstm": lstm_step,
    "gru": gru_step,
    "rnn_tanh": lambda xp, a, b, _: (xp.tanh(a + b),),
    "rnn_relu": lambda xp, a, b, _: ((a + b).clip(0),),
}


def run_layers(
    xp: Library[Array],
    step: Step,
    x: Array,
    first: Hidden,
    cells: Sequence[Cell],
    directions: int,
    valid: Array | None,
) -> Hidden:
    """Over (time, batch, feature). Gives the last layer's outputs, then each final state.

    `valid` says for each time and each sequence whether that has not yet ended.
    """
    if any(state.shape[:2] != (len(cells), x.shape[1]) for state in first):
        raise ValueError(f"a first state of shape {first[0].shape} does not fit the input")
    finals = []
    for layer in range(0, len(cells), directions):
        outputs = []
        for number in range(layer, layer + directions):
            order = -1 if number > layer else 1
            hidden, rows = tuple(state[number] for state in first), []
            for time, from_input in list(enumerate(cells[number].of_input(x)))[::order]:
                before, hidden = hidden, cells[number].advance(xp, step, from_input, hidden)
                if valid is not None:
                    pairs = zip(hidden, before, strict=True)
                    hidden = tuple(xp.where(valid[time, :, None], *pair) for pair in pairs)
                rows.append(hidden[0])
            outputs.append(xp.stack(rows[::order]))
            finals.append(hidden)
        x = xp.concatenate(outputs, -1)
    return x, *(xp.stack(list(states)) for states in zip(*finals, strict=True))
