"""The tasks that take a photograph."""
