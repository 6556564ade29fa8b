"""Fuzzers for the parsers of stored formats. `make fuzz` runs them all; only `__main__` needs atheris."""
