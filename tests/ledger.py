"""Keeps the record of what the tests compile out of the user's home."""

import os
import tempfile
from contextlib import contextmanager
from unittest import mock


@contextmanager
def empty_ledger():
    """This process and its children become an account that has compiled nothing."""
    with (
        tempfile.TemporaryDirectory(prefix="rushlight-state-") as folder,
        mock.patch.dict(os.environ, XDG_STATE_HOME=folder),
    ):
        yield
