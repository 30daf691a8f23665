"""The inputs of a layer's causal convolutions, kept for each position as keys and values are.

transformers keeps only the last few, from which no call could go back.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import cache_utils


def is_convolutional(layer: Any) -> bool:
    """A recurrent state sums up all that came before it, and so cannot go back."""
    return type(layer) is cache_utils.LinearAttentionLayer and not any(
        layer.is_recurrent_states_initialized.values()
    )


class History(nn.Module):
    """For each convolution, (1, length, channels), after the rows that stand before the first."""

    def __init__(self, layer: cache_utils.LinearAttentionLayer, length: int) -> None:
        super().__init__()
        self.reaches: dict[str, int] = {}
        for number, seen in layer.conv_states.items():
            if seen is not None:
                _, channels, self.reaches[_name(number)] = seen.shape
                rows = torch.zeros(1, length + seen.shape[-1], channels, dtype=seen.dtype)
                self.register_buffer(_name(number), rows)


class StoredConvolutions(cache_utils.LinearAttentionLayer):  # type: ignore[misc]
    """A history for the length of one call."""

    def __init__(self, history: History, position: int) -> None:
        super().__init__(max(len(history.reaches), 1))
        self._history, self._position = history, position
        self.record_past = True

    def update_conv_state(self, new: Tensor, state_idx: int = 0, **_: object) -> Tensor:
        """Both are (1, channels, length). The result begins with the inputs still within reach."""
        rows = self._history.get_buffer(_name(state_idx))
        earlier = self._history.reaches[_name(state_idx)] - 1
        first, count = self._position, earlier + new.shape[-1]
        rows[:, first + earlier : first + count] = new.mT
        exists = torch.arange(count) + first >= earlier
        return torch.where(exists[:, None], rows[:, first : first + count], 0).mT

    def get_seq_length(self) -> int:
        return self._position


def _name(number: int) -> str:
    return f"inputs_{number}"
