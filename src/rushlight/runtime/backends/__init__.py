"""The run halves of the backends."""
