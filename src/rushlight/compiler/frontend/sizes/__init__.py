"""Decides which input sizes a method serves.

Torch traces one path through the model, and notes as guards what it assumed of the sizes. The
guards are too strict, as most only chose a memory layout. They are also too lax, as torch assumes
without a note that no size is 0 or 1. So the graph is tried at the sizes that are in doubt.
"""
