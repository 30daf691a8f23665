"""Python's side of the tasks in the core."""
