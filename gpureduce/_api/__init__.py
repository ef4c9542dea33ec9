"""What users call: signatures, docstrings and the checks of their arguments."""
