"""Data that comes in chunks. Each leaves exact states, which are merged and rounded once."""
