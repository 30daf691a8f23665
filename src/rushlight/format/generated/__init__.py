"""What flatc makes of program.fbs. docs/format.md gives the command."""
