"""The native backend: generates C for a region and compiles it ahead of time."""
