"""The arithmetic of recurrent layers. `xp` is NumPy, or torch when a file is being migrated."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Hidden: TypeAlias = tuple[Any, ...]
Step: TypeAlias = Callable[[Any, Any, Any, Hidden], Hidden]
"""From xp, the input's and the state's shares of the gates, and the state, to the next state."""


class Cell(NamedTuple):
    """The linear maps of one layer in one direction."""

    of_input: Callable[[Any], Any]
    of_hidden: Callable[[Any], Any]
    projection: Callable[[Any], Any] | None = None

    def advance(self, xp: Any, step: Step, from_input: Any, hidden: Hidden) -> Hidden:
        output, *rest = step(xp, from_input, self.of_hidden(hidden[0]), hidden)
        return self.projection(output) if self.projection else output, *rest


def _gates(x: Any, count: int) -> list[Any]:
    width = x.shape[-1] // count
    return [x[..., i * width : (i + 1) * width] for i in range(count)]


def _sigmoid(xp: Any, x: Any) -> Any:
    return 1 / (1 + xp.exp(-x))


def lstm_step(xp: Any, from_input: Any, from_hidden: Any, hidden: Hidden) -> Hidden:
    let_in, keep, new, let_out = _gates(from_input + from_hidden, 4)
    memory = _sigmoid(xp, keep) * hidden[1] + _sigmoid(xp, let_in) * xp.tanh(new)
    return _sigmoid(xp, let_out) * xp.tanh(memory), memory


def gru_step(xp: Any, from_input: Any, from_hidden: Any, hidden: Hidden) -> Hidden:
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
    xp: Any, step: Step, x: Any, first: Hidden, cells: Sequence[Cell], directions: int, valid: Any
) -> Hidden:
    """Over (time, batch, feature). Gives the last layer's outputs, then each final state.

    `valid` is None, or says for each time and each sequence whether that has not yet ended.
    """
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
    return x, *(xp.stack(states) for states in zip(*finals, strict=True))


def run_sequence(
    xp: Any,
    kind: str,
    x: Any,
    first: Any,
    cells: Sequence[Cell],
    options: Sequence[Any],
    valid: Any = None,
) -> Hidden:
    """`options` are ATen's: num_layers, dropout, train, bidirectional and batch_first."""
    _, dropout, is_training, is_bidirectional, is_batch_first = options[:5]
    if dropout and is_training:
        raise ValueError("the model was saved in training mode. Call eval() and export it again")
    states = tuple(first) if kind == "lstm" else (first,)
    x = x.swapaxes(0, 1) if is_batch_first else x
    if any(state.shape[:2] != (len(cells), x.shape[1]) for state in states):
        raise ValueError(f"a first state of shape {states[0].shape} does not fit the input")
    output, *finals = run_layers(xp, STEPS[kind], x, states, cells, 1 + is_bidirectional, valid)
    return output.swapaxes(0, 1) if is_batch_first else output, *finals
