"""The NumPy operators and their interpreter: the oracle for every backend."""
