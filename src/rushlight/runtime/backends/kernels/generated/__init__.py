"""What cffi makes of the headers beside this package. `make abi` writes it."""
