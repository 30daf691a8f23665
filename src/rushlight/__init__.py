"""Compile a PyTorch model to one file, and run it on a device without PyTorch."""

from rushlight.errors import FallbackWarning, RushlightError

__all__ = ["FallbackWarning", "RushlightError"]
