"""The compile halves of the backends."""
