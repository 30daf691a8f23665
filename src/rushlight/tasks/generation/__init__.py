"""Text generation from a compiled causal language model."""
