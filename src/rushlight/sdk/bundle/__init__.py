"""A model as a C library: the native backend's own code, behind a plain interface."""
