"""Written by `make abi`."""
