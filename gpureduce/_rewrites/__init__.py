"""Calls that the extension does not take as they are, rewritten as calls that it does."""
