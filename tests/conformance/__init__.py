"""Holds every backend to eager PyTorch on the samples that PyTorch tests itself with."""
