"""All that a device runs. Nothing here imports torch."""
