"""Text generation from a compiled language model, with an encoder or without."""
