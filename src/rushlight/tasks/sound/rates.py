"""What the core and the compiler agree on about resampling."""

RATES = range(1_000, 768_001)
LEAST_PERIOD = 128
"""In samples, at either rate. The filter reaches no further than one period to each side."""
