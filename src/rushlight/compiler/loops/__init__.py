"""Operators as index functions, and their fusion into loop nests."""
