"""Writes .ptl files with Debian's PyTorch 1.13, which can still prepack for XNNPACK.

    /usr/bin/python3 -m tests.ptl.writer fixtures|networks FOLDER

Beside each NAME.ptl goes NAME.npz: calls in order, with what that PyTorch's lite interpreter gave.
"""
