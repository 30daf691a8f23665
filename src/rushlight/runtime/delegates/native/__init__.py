"""The run half of the native backend: loads generated kernels and calls them."""
