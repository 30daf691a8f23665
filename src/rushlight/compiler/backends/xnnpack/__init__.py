"""The XNNPACK backend's compile half. It needs no XNNPACK."""
