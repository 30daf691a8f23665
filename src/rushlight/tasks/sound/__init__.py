"""Recordings, and the tasks that take them."""
