"""Computed terms: `map` traces a function into a program, which the extension interprets."""
