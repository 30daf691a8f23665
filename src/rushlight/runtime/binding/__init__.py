"""The core, as Python calls it."""
