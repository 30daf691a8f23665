"""What a test needs from outside. Without it the test is skipped, or in CI it fails."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def need_model(name):
    from transformers.utils import cached_file

    try:
        cached_file(name, "model.safetensors")
    except OSError as error:
        unavailable(f"{name} cannot be downloaded: {error}")
