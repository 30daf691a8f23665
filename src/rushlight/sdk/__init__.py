"""Builds C for a target: the toolchain, the table of targets, and bundles."""
