"""Language models whose logits a test chooses."""

from unittest.mock import patch

import numpy as np

import rushlight


def scoring(model, logits_at):
    """While it lasts, the logits after so many tokens are `logits_at(count)`."""
    real = model.run

    def run(method, tokens, position):
        rows = [logits_at(position + n + 1) for n in range(len(tokens))]
        real(method, tokens, position)
        return np.array(rows if method == "verify" else rows[-1], np.float32)

    model.reset()
    return patch.object(model, "run", run)


def recite(model, tokens, **options):
    """The pieces of a generation that makes these tokens."""
    rows = np.eye(256)[[*tokens, *[0] * 8]]
    with scoring(model, lambda count: rows[count - 1]):
        return list(
            rushlight.generate(model, [65], max_tokens=len(tokens), temperature=0, **options)
        )
