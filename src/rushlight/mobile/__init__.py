"""PyTorch Mobile's .ptl files, read and run without torch."""
