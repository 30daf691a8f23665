"""The compiler's graph, with its verifier and printer."""
