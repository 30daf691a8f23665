"""From an exported FX graph to a method of the IR."""
