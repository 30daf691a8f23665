"""Rewrites a module's layers to use narrower weights, and reports what that saves and loses."""
