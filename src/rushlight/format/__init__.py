"""The .rush file: its contents as plain data, and the code that reads and writes it."""
