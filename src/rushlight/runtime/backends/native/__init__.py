"""The run half of the native backend."""
