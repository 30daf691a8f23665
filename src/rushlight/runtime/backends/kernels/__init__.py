"""Calls C that follows kernel_abi.h: a file's own kernels, or the core's."""
