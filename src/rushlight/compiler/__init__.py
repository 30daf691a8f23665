"""Turns a PyTorch model into a Program."""
