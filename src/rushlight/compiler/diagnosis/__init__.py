"""Finds where a compiled model parts from eager PyTorch: in which layer, and through which pass."""
