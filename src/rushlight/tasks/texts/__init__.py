"""The tasks of models that encode text."""
