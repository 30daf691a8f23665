"""The limits that Python and the core share."""

MAX_THREADS = 1024
DEFAULT_MEMORY = 4 << 30
"""For a file that is not trusted."""
