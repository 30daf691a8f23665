"""The XNNPACK backend's run half."""
